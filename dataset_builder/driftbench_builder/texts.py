"""Ask a chat model for one piece of plain text, and keep only the text."""

import re
from typing import Any, Protocol

from driftbench_core.json_reply import without_thinking
from driftbench_core.limits import MAX_CAPTION_CHARS
from driftbench_core.models import Model, Reply, Request
from driftbench_core.retrieval.queries import QUERY_FORM, read_queries
from driftbench_core.text import plain_name
from driftbench_prompts import Prompts

ATTEMPTS = 3

_REFUSAL = re.compile(
    r"^(sorry\b|apologies|my apologies|i apologi[sz]e|as an ai|as a language model|unfortunately, i\b"
    r"|i('m| am) (\w+ )?(sorry|afraid|unable|not)\b|i (can't|cannot|can not|won't|will not|must|don't|do not|refuse)\b"
    r"|please (provide|share|give)\b)"
    r"|\bi('m| am)? (can't|cannot|won't|will not|unable to|not able to) (be able to )?"
    r"(help|assist|create|generate|provide|comply|fulfil+|write|produce|fabricate|rewrite|do that)\b"
    r"|\b(against|violates?) (my|our) (\w+ )?(guidelines|polic(y|ies)|principles)\b",
    re.I,
)
_OURS = r"(caption|paraphrase|version|rewrite|sentence|title|headline|fabrication|item|text)"
_GREETING = re.compile(r"^(sure( thing)?|certainly|of course|okay|ok|absolutely|got it|understood)\s*[,.!:]+\s*", re.I)
_LEAD_IN = re.compile(
    rf"^[#*_\s]*((here('s| is| are| you go)|below is)\b[^:]{{0,100}}:|(here('s| is)|below is)\b.*\b{_OURS}\b[^:]*$"
    rf"|((the|an?|my|new|false|fake|news|test|alternative|\w+ed|\w+ten|final) ){{0,4}}({_OURS}|answer|output)"
    r"( is| could be| would be)?[*_]*:)[*_\s]*",
    re.I,
)
_AFTERWORD = re.compile(
    rf"^[(*_\s]*(note|disclaimer|please note|let me know|i hope|hope (this|that)|would you like|feel free"
    rf"|i('ve| have)? \w+ed\b|this (\w+ )?{_OURS}\b)",
    re.I,
)
_INLINE_NOTE = re.compile(r"\s*[(\[](note|disclaimer)\b[^)\]]*[)\]]\s*$", re.I)
_WRAPPED = re.compile(r'"([^"]*)"|“([^“”]*)”|\'([^\']*)\'|\*+([^*]*)\*+|`+([^`]*)`+|(?:[-•>]|1\.) (.*)')


class Texts(Protocol):
    name: str

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        """The text that the prompt `kind` asks for, or None if this attempt gave nothing usable."""

    async def queries(self, caption: str) -> list[str]: ...


class ModelTexts:
    def __init__(self, model: Model, prompts: Prompts) -> None:
        self.name: str = model.identity["name"]
        self._model = model
        self._prompts = prompts

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        request = Request(self._prompts.render(kind, caption=caption, **values), attempt=attempt)
        return plain_text(await self._model.ask(request), caption, request.text)

    async def queries(self, caption: str) -> list[str]:
        prompt = self._prompts.render("queries", caption=caption, first_view=None)
        return read_queries(await self._model.ask(Request(prompt, form=QUERY_FORM)), caption)


def plain_text(reply: Reply, caption: str, prompt: str = "") -> str | None:
    """None for a refusal, an echo, a cut-off reply, or one in which the text cannot be told from the chatter."""
    if reply.refused or reply.cut_off or len(reply.text) > MAX_CAPTION_CHARS:
        return None
    lines: list[str] = []
    for line in without_thinking(reply.text).splitlines():
        line = line.strip()
        if _REFUSAL.search(_GREETING.sub("", line).replace("’", "'")):
            return None
        if lines and _AFTERWORD.match(line):
            break
        line = _GREETING.sub("", line)
        if lead_in := _LEAD_IN.match(line.replace("’", "'")):
            line = line[lead_in.end() :]
        if plain_name(line) and not line.startswith("```") and not line.rstrip("*_").endswith(":"):
            lines.append(_INLINE_NOTE.sub("", line))
    if len(lines) != 1:
        return None
    text = lines[0]
    while wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[wrapped.lastindex or 0].strip()
    echoes = plain_name(text) in plain_name(prompt.replace(caption, "")) or plain_name(text) == plain_name(caption)
    return None if echoes or text.startswith(("{", '["')) or _REFUSAL.search(text.replace("’", "'")) else text
