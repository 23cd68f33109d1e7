"""Extract the one requested text from a model's reply, and reject refusals, echoes and chatter."""

import re

from driftbench_core.limits import MAX_CAPTION_CHARS
from driftbench_core.models import Reply
from driftbench_core.models.thinking import without_thinking
from driftbench_core.text import plain_name

# Phrases in which a model addresses its user or comments on its text. One that the original caption also has is
# not counted as chatter.
_CHATTER = re.compile(
    r"\b(?:i'(?:m|d|ll|ve)|i (?:am|can\w*|will|won't|do\w*|need|must|have|would|hope|apologi\w+)"
    r"|(?:can|could|would) you|let me know|please (?:note|provide)|as an ai|(?:this|that|your) request"
    r"|(?:this|the|original) (?:caption|paraphrase|rewording)|fictional|fictitious|hypothetical|disclaimer)\b"
    r"|\bmy guidelines|^(?:unable to|unfortunately)\b|\(this\b"
    r"|\bnote:|^(?:sorry|apologies|sure|certainly)[,.!]|^no\W*$"
    r"|^\W*(?:fake|false|fabricated)(?: news)?[:\]]|抱歉|对不起"
)
_QUOTATION = re.compile(r'"[^"]*+"|“[^“”]*+”')
_ANNOUNCEMENT = (
    r"here(?:'s| is) [^:]{0,60}(?:caption|paraphrase|version|sentence|title)(?:[^:]{0,40}:|\.$)"
    r"|(?:(?:the|an?|my|new|false|news|\w+ed|rewritten) ){0,3}(?:caption|paraphrase):"
    r"|(?:paraphrased|reworded|rewritten|title|headline|sentence|answer):"
)
# A greeting is cut only where it stands alone or before an announcement, since a caption may open with "Okay".
_LEAD_IN = re.compile(rf"(?:(?:sure|certainly|of course|okay)[,.!] ?)?(?:{_ANNOUNCEMENT}|$) ?", re.I)
_WRAPPERS = ('""', "“”", "''", "**", "``")


def plain_text(reply: Reply, caption: str, prompt: str = "") -> str | None:
    """Extract the text. Returns None for a refusal, an echo, a cut-off reply, or text that is mixed with chatter.

    Chatter before the text, and on lines of its own after it, is left out. The end of a line is never cut.
    """
    answer = without_thinking(reply.text)
    if reply.refused or reply.cut_off or len(answer) > MAX_CAPTION_CHARS:
        return None
    lines = [_without_lead_in(line) for line in answer.splitlines() if not line.startswith("```")]
    lines = [line for line in lines if plain_name(line)]
    if lines and lines[0].endswith(":") and not _is_chatter(lines[0], caption):
        del lines[0]
    if not lines or _is_chatter(lines[0], caption) or not all(_is_chatter(line, caption) for line in lines[1:]):
        return None
    text = _unwrapped(lines[0])
    echoes = plain_name(text) in plain_name(prompt.replace(caption, "")) or plain_name(text) == plain_name(caption)
    return None if echoes or text.startswith(("{", '["', "<")) or text.endswith(":") else text


def _without_lead_in(line: str) -> str:
    line = line.replace("**", "").strip().removeprefix("- ").lstrip("#>• ")
    lead_in = _LEAD_IN.match(line.replace("’", "'"))
    return line[lead_in.end() :] if lead_in else line


def _unwrapped(text: str) -> str:
    """Remove enclosing quotes. In `"No," she said, "never"` the first one closes early, so they stay."""
    inner = text[1:-1].strip()
    first_inside = re.search(rf"(?:(?<!\w)|(?!.\w)){re.escape(text[-1])}", inner)
    closes_early = first_inside is not None and not inner[: first_inside.start()].endswith(" ")
    return inner if text[0] + text[-1] in _WRAPPERS and not closes_early else text


def _is_chatter(line: str, caption: str) -> bool:
    said, given = (text.replace("’", "'").lower() for text in (_QUOTATION.sub("", _unwrapped(line)), caption))
    return bool(set(_CHATTER.findall(said)) - set(_CHATTER.findall(given)))
