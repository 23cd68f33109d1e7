"""Read the label out of a reply, as a person would.

Clearer kinds of statement outrank vaguer ones: a JSON field, a final answer, a heading, a label that stands
alone, and last a plain sentence. Statements of one kind that disagree give no label; nothing is guessed.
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
_KEY = "label|verdict|answer|prediction|classification|conclusion|decision|judge?ment|assessment|result"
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
_STATED = [
    _pattern(rf"(?:^[\W\d]{{0,8}}(?:{_KEY}) ?(?:[:=>–—-]|\n)\W{{0,6}}|<(?:{_KEY})>\s*){_WORD}{_ENDS}"),
    _pattern(rf"\b(?:{_KEY})(?: for {_SUBJECT})?(?: is| would be| should be|:):? {_WORD}{_ENDS}"),
    _pattern(rf"(?:\A\W{{0,6}}{_WORD}{_ENDS})"),
    _pattern(rf"(?:^|[.!] )\W{{0,6}}{_WORD}\W{{0,4}}\Z"),
]
_SENTENCES = [
    _pattern(rf"\b{_SUBJECT}{_VERB} {_WORD}{_ENDS}"),
    _pattern(
        rf"\b(?:(?:label|classify|rate|consider|judge|call|mark) {_SUBJECT}(?: as| to be)?|i'd say) {_WORD}{_ENDS}"
    ),
]
_DOUBT = _pattern(r"\b(?:if|whether|unless|cannot|can't|unable|unclear|not|don't|doubt|claims?|says?|may|might)\b")
_UNDECIDED = _pattern(r"\b(?:cannot|can't|unable to|impossible to|hard to) (?:tell|decide|say|determine)\b")


def read_reply(text: str, *, cut_off: bool = False) -> tuple[Label | None, str]:
    """The label, if the reply states one, and the explanation."""
    text = without_thinking(text)
    stated = [answer for item in objects(text) if (answer := _from_object(item))]
    if readable := [answer for answer in stated if answer[0]]:
        return readable[-1]  # an earlier object is a draft or an echo of the format
    if stated:
        return None, text
    return _from_prose(text, cut_off), text


def _from_object(item: dict[str, Any]) -> tuple[Label | None, str] | None:
    key = next((key for key in _LABEL_KEYS if key in item), None)
    if key is None:
        inner = next(iter(item.values()), None) if len(item) == 1 else None  # {"result": {"label": ...}}
        return _from_object({str(k).lower(): v for k, v in inner.items()}) if isinstance(inner, dict) else None
    value = item[key][0] if isinstance(item[key], list) and len(item[key]) == 1 else item[key]
    if isinstance(value, dict):
        return _from_object({str(k).lower(): v for k, v in value.items()})
    match = _VALUE.match(value[:200]) if isinstance(value, str) else None
    reasons = next((item[key] for key in _EXPLANATION_KEYS if item.get(key)), "")
    return _label(match) if match else None, " ".join(map(str, reasons)) if isinstance(reasons, list) else str(reasons)


def _from_prose(text: str, cut_off: bool) -> Label | None:
    if len(text) > 2 * _PROSE_CHARS:
        text = f"{text[:_PROSE_CHARS]} … {text[-_PROSE_CHARS:]}"
    text = re.sub(r"[*`\"“”‘]|(?<!\w)['_]+|['_]+(?!\w)", "", text.replace("’", "'"))
    text = re.sub(r"[^\S\n]+", " ", text).replace("isn't", "is not").strip()
    if finals := list(_FINAL.finditer(text)):
        return _label(finals[-1])
    heading, inline, first, last = ([*pattern.finditer(text)] for pattern in _STATED)
    kinds = [heading, [match for match in inline if not _doubted(match)], first + ([] if cut_off else last)]
    # Sentences in a reply that was cut off, or that gives up, are musings and not its verdict.
    if not cut_off and not _UNDECIDED.search(text):
        kinds.append([match for pattern in _SENTENCES for match in pattern.finditer(text) if not _doubted(match)])
    labels = next(({_label(match) for match in matches} for matches in kinds if matches), set())
    return labels.pop() if len(labels) == 1 else None


def _doubted(match: re.Match[str]) -> bool:
    """Whether the statement's own clause suspends it, as in "I cannot say whether it is real"."""
    before = match.string[max(0, match.start() - 80) : match.start()]
    return bool(_DOUBT.search(re.split(r"[.!?;:,\n]|\b(?:so|but|thus)\b", before)[-1].replace("would say", "")))


def _label(match: re.Match[str]) -> Label:
    is_real = match["word"].lower() in _REAL.split("|")
    return "real" if is_real != bool(match["negated"]) else "fake"
