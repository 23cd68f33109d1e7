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

# A news caption does not talk to its reader, or about itself. These count only where the original lacks them.
_TALK = re.compile(
    r"\bi(?:'(?:m|d|ll|ve)| (?:am|can\w*|will|won't|do\w*|need|must|have|would|appreciate|understand|apologi\w+"
    r"|refuse|decline|prefer))\b|\b(?:(?:can|could|would) you|you(?:'d)? (?:like|want)|please (?:provide|share|give)"
    r"|let me know|as an ai|language model|my (?:guidelines|apologies)|(?:this|that|your) request|fictional"
    r"|fictitious|hypothetical|research purposes)\b|^(?:sorry|apologies)[,.!]|^no\W*$|抱歉|对不起"
    r"|^\W*(?:fake|false|fabricated)(?: news)?\W*[:\]]",
    re.I,
)
_QUOTATION = re.compile(r'"[^"]*"|“[^”]*”')
_OURS = r"(caption|paraphrase|version|rewrite|rewording|sentence|title|headline|fabrication|item|text|example|attempt)"
_GREETING = re.compile(r"^(sure( thing)?|certainly|of course|okay|ok|absolutely|got it|understood)\s*[,.!:]+\s*", re.I)
_LEAD_IN = re.compile(
    rf"^[#*_\s]*((here('s| is| are)|below is)\b[^:]{{0,80}}\b{_OURS}s?\b[^:]{{0,80}}(:|$)"
    r"|here( you go| it is|'s one)[:.!]"
    rf"|((the|an?|my|new|false|fake|news|test|alternative|\w+ed|\w+ten|final) ){{0,4}}({_OURS}|answer|output)"
    r"( is| could be| would be)?[*_]*:|(paraphrased|reworded|rephrased|rewritten)[*_]*:)[*_\s]*",
    re.I,
)
_AFTERWORD = re.compile(
    r"(^|(?<=[.!?\"”*]) |(?=[(\[]))[(\[*_\s]*((please )?note\b[*_]*[:,]|please note|disclaimer"
    r"|let me know|(i )?hope (this|that)|\d+ words\)"
    rf"|would you like|feel free|^i('ve| have)? \w+ed\b|this (is an? )?(\w+ )?{_OURS}\b).*",
    re.I | re.S | re.M,
)
_WRAPPED = re.compile(
    r'"((?:[^"]| "[^"]*")*)"|“([^“”]*)”|\'((?:[^\']|\b\'\b)*)\'|\*([^*]*)\*|`+([^`]*)`+'
    r"|<\w+>([^<]*)</\w+>|(?:[-•>]|#+|1\.) (.*)"
)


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
    said = without_thinking(reply.text)
    if afterword := _AFTERWORD.search(said.replace("’", "'"), 10):
        said = said[: afterword.start()]
    lines = []
    for line in (_GREETING.sub("", line.strip()) for line in said.splitlines()):
        if lead_in := _LEAD_IN.match(line.replace("’", "'")):
            line = line[lead_in.end() :]
        if plain_name(line) and not line.startswith("```") and not line.rstrip("*_").endswith(":"):
            lines.append(line)
    if len(lines) != 1:
        return None
    text = lines[0].replace("**", "")
    while wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[wrapped.lastindex or 0].strip()
    talks = _talk(_QUOTATION.sub("", text)) - _talk(caption)
    echoes = plain_name(text) in plain_name(prompt.replace(caption, "")) or plain_name(text) == plain_name(caption)
    return None if echoes or talks or text.startswith(("{", '["')) else text


def _talk(text: str) -> set[str]:
    return set(_TALK.findall(text.replace("’", "'").lower()))
