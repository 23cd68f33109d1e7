"""Read the label out of a reply, as a person would.

Clearer kinds of statement outrank vaguer ones: a JSON field, a final answer, a heading, and last a label that
stands alone or a plain sentence. Statements of one kind that disagree give no label; nothing is guessed.
"""

import re
from typing import Any

from driftbench_core.json_reply import objects, without_thinking
from driftbench_core.rows import Label

_LABEL_KEYS = (
    "finallabel",
    "finalanswer",
    "finalverdict",
    "label",
    "verdict",
    "prediction",
    "classification",
    "answer",
)
_EXPLANATION_KEYS = ("explanation", "reasoning", "reason", "reasons", "rationale", "justification")
_PROSE_CHARS = 10_000  # read from each end of a longer reply

_REAL = "real|true|genuine|authentic"
_FAKE = "fake|false|misinformation|misleading|fabricated|out.of.context"
_KEY = "label|verdict|answer|prediction|classification|conclusion|decision|judge?ment"
_DEGREE = r"(?:(?:most|very|highly|almost|quite|likely|probably|clearly|definitely|certainly|indeed|therefore) ){0,3}"
# Not "real or fake", "real/fake" or "real-time".
_WORD = (
    rf"{_DEGREE}(?P<negated>not )?(?:an? )?(?P<word>{_REAL}|{_FAKE})\b(?: (?:news|post))?"
    rf"(?!-\w| ?(?:,? or|[/|]|and|nor|vs\.?) ?(?:not|{_REAL}|{_FAKE})\b)"
)
_ENDS = r"(?= ?(?:[.,;:!()<}\n–—-]|$|because|since|as |based|due|given|and |but |with |[^\w\s?]))"
_SUBJECT = r"(?:it|this|(?:this|the) (?:news |image.caption )?(?:post|news|pair|pairing|claim|story|item|report))"
_VERB = (
    r"(?: is|'s| (?:appears|seems|looks)(?: to be)?| must be| should be (?:labell?ed|classified|considered)(?: as)?)"
)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.I | re.M)


_VALUE = _pattern(rf"\A\W*{_WORD}{_ENDS}")
_FINAL = _pattern(rf"(?:\\boxed\{{(?:\\text\w*\{{)?|\bfinal (?:{_KEY})(?: is)?\W{{0,6}}){_WORD}{_ENDS}")
_HEADING = _pattern(rf"(?:^[\W\d]{{0,8}}(?:{_KEY}) ?(?:[:=>|–—-]|\n)\W{{0,6}}|<(?:{_KEY})>\s*){_WORD}{_ENDS}")
_INLINE = _pattern(rf"\b(?:{_KEY})(?: for {_SUBJECT})?(?: is| would be| should be|:):? {_WORD}{_ENDS}")
_ASIDE = _pattern(rf"^[\W\d]{{0,8}}(?:overall )?(?:assessment|result): {_WORD}{_ENDS}")  # may be about one part only
_FIRST = _pattern(rf"\A\W{{0,6}}(?!(?:true|false),){_WORD}{_ENDS}")
_LAST = _pattern(rf"(?:^|[.!] )\W{{0,6}}{_WORD}\W{{0,4}}\Z")
_SENTENCE = _pattern(
    rf"\b(?:{_SUBJECT}{_VERB}|(?:label|classify|rate|consider|judge|call|mark) {_SUBJECT}(?: as| to be)?|i'd say)"
    rf" {_WORD}{_ENDS}"
)

# A sentence asserts its label only if nothing but such words lead up to it. There are too many ways to deny
# or doubt ("no sign that", "unlikely that") to list those instead.
_ASSERTING = _pattern(
    r"(?:(?:the|my|our|correct|right|overall|i|i'd|i'm|we|am|would|will|think|believe|conclude|say|confident|sure"
    r"|that|this|which|these|all|evidence|titles|strongly|clearly|means?|suggests?|indicates?|shows?|confirms?) )*"
)
_CLAUSE_START = _pattern(r"[;:,(–—]|\b(?:so|but|and|thus|hence|therefore)\b")
_SUSPENDED = _pattern(r"\b(?:if|whether|unless|assuming|at first|initially|on the surface|superficially)\b")
_TAKEN_BACK = _pattern(r"\A[^.!\n]{0,200}?\b(?:but|yet)\b|(?:[.!;]\s+|\n)(?:however|but|yet|wait|actually|on closer)\b")
_QUALIFIED = _pattern(rf"\A(?:[ ,;(–—-]*(?:but|yet|(?:al)?though)\b[^.\n]{{0,80}}?| ?\()\b{_WORD}(?! photo| image)")
_CORRECTED = _pattern(r"\}[^{}]*\b(?:final|reflection|correct\w*|actually|wait|revised|my answer)\b[^{}]*\{")
_MENTION = _pattern(r"\b(?P<negated>not )?(?P<word>real|fake)\b(?! photo| image)")
_UNDECIDED = _pattern(r"\b(?:cannot|can't|unable to|impossible to|hard to) (?:tell|decide|say|determine)\b")


def read_reply(text: str, *, cut_off: bool = False) -> tuple[Label | None, str]:
    """The label, if the reply states one, and the explanation."""
    text = without_thinking(text)
    stated = [answer for item in objects(text) if (answer := _from_object(item))]
    if not stated:
        return _from_prose(text, cut_off), text
    readable = [answer for answer in stated if answer[0]]  # the others echo the format
    if len({label for label, _ in readable}) > 1 and not _CORRECTED.search(text[-_PROSE_CHARS:]):
        return None, text
    label, explanation = readable[-1] if readable else (None, text)
    afterword = text.rpartition("}")[2][-_PROSE_CHARS:] if "}" in text and not cut_off else ""
    return (_from_prose(afterword, cut_off) if _FINAL.search(afterword.replace("*", "")) else label), explanation


def _from_object(item: dict[str, Any]) -> tuple[Label | None, str] | None:
    key = next((key for key in _LABEL_KEYS if key in item), None)
    if key is None:
        inner = next(iter(item.values()), None) if len(item) == 1 else None  # {"result": {"label": ...}}
        return _from_object({str(k).lower(): v for k, v in inner.items()}) if isinstance(inner, dict) else None
    value = item[key][0] if isinstance(item[key], list) and len(item[key]) == 1 else item[key]
    if isinstance(value, dict):
        return _from_object({str(k).lower(): v for k, v in value.items()})
    value = value[:200] if isinstance(value, str) else ""
    match = _VALUE.match(value) if len({*map(_is_real, _MENTION.finditer(value))}) < 2 else None
    if "answer" in key and value.lower() in ("true", "false"):
        match = None
    reasons = next((item[key] for key in _EXPLANATION_KEYS if item.get(key)), "")
    return _label(match) if match else None, " ".join(map(str, reasons)) if isinstance(reasons, list) else str(reasons)


def _from_prose(text: str, cut_off: bool) -> Label | None:
    if len(text) > 2 * _PROSE_CHARS:
        text = f"{text[:_PROSE_CHARS]} … {text[-_PROSE_CHARS:]}"
    text = re.sub(r"[*`\"“”‘]|(?<!\w)['_]+|['_]+(?!\w)", "", text.replace("’", "'"))
    text = re.sub(r"[^\S\n]+", " ", text).replace("isn't", "is not").strip()
    if finals := list(_FINAL.finditer(text)):
        return _label(finals[-1])
    # The end of a reply that was cut off, and the sentences of one that gives up, are musings and not its verdict.
    sentences = [] if cut_off or _UNDECIDED.search(text) else [*filter(_is_asserted, _SENTENCE.finditer(text))]
    kinds = [
        [*_HEADING.finditer(text)],
        [*filter(_is_asserted, _INLINE.finditer(text))],
        [*_ASIDE.finditer(text), *_FIRST.finditer(text), *([] if cut_off else _LAST.finditer(text)), *sentences],
    ]
    labels = next(({_label(match) for match in matches} for matches in kinds if matches), set())
    return labels.pop() if len(labels) == 1 else None


def _is_asserted(match: re.Match[str]) -> bool:
    sentence = re.split(r"[.!?\n]", match.string[max(0, match.start() - 300) : match.start()])[-1]
    lead = _CLAUSE_START.split(sentence)[-1].lstrip(" -•#>")
    taken_back = _TAKEN_BACK.search(match.string[match.end() : match.end() + 1000])
    return bool(_ASSERTING.fullmatch(lead)) and not _SUSPENDED.search(sentence) and not taken_back


def _label(match: re.Match[str]) -> Label | None:
    """None for "real, but out of context", and for "answer: true", which may answer "is it fake?"."""
    qualifier = _QUALIFIED.match(match.string[match.end() : match.end() + 200])
    if (qualifier and _is_real(qualifier) != _is_real(match)) or re.search(r"answer.*(true|false)", match[0], re.I):
        return None
    return "real" if _is_real(match) else "fake"


def _is_real(match: re.Match[str]) -> bool:
    return (match["word"].lower() in _REAL.split("|")) != bool(match["negated"])
