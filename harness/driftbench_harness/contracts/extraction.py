"""Read the label out of a reply.

A label counts only where a JSON field or a whole sentence states it. Statements that disagree give no label, and
neither does anything that would have to be interpreted.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from driftbench_core.data.rows import Label
from driftbench_core.models.json_reply import objects
from driftbench_core.models.thinking import without_thinking
from driftbench_core.text import plain_name

_KEYS = ("label", "verdict", "prediction", "classification", "conclusion", "answer")
_FIELDS = (*(f"final{key}" for key in _KEYS), *_KEYS)
_EXPLANATION_FIELDS = ("explanation", "reasoning", "reason", "reasons", "rationale", "justification")
_SENTENCE_CHARS = 400  # patterns see no more of a sentence, so reading takes linear time

_REAL = "real|true|genuine|authentic"
_WORD = rf"(?P<negated>not )?(?P<word>{_REAL}|fake|false|misinformation|misleading|fabricated|out.of.context)\b"
# "Fake: no" and "Fake: 5%" are answers to a question, not a label with its reason.
_REASON = r"(?: ?[,(:;–—]| -| because | since | as )(?! ?(?:no|none|false|unlikely|low)\W*(?:$|[,.])| ?\d).*"
_VALUE = rf"(?:most |very )?(?:likely |probably )?{_WORD}(?: news)?(?:[^\w?]*|{_REASON})"

_MENTION = re.compile(rf"\b{_WORD}")
_BARE = re.compile(rf"\W*{_VALUE}")
_KEYED = re.compile(
    rf"[\W\d]*(?:(?:the|my|correct|overall|so|therefore),? )*(?P<final>final )?(?P<key>{'|'.join(_KEYS)})"
    rf"(?: is\b| ?[:=>|])\W*{_VALUE}"
)
_ABOUT_THE_POST = re.compile(
    rf"(?:.*\b(?:so|but|thus|hence|therefore|overall|on reflection),? )?(?:i (?:think|believe|would classify) )?"
    rf"(?:it|this|(?:this|the) (?:news )?post)(?: is| ?s| appears to be| as) {_VALUE}"
)
_BREAK = re.compile(r"(?<=[.!?])\s|\n")
_HEADING = re.compile(rf"\b({'|'.join(_KEYS)}):? ?\n")
_MARKUP = re.compile(r"""[*_`"“”‘’'$}]|\\(?:boxed|text\w{0,2})\{|</\w{1,20}>""")
# These marks hold the space that follows them, and brackets are only emphasis.
_WIDE_PUNCTUATION = str.maketrans(
    {"。": ". ", "．": ". ", "！": "! ", "？": "? ", "，": ", ", "、": ", "} | dict.fromkeys("【】「」『』", " ")
)
_TURN = re.compile(r"\b(?:but|however|yet|wait|actually)\b")


def read_reply(text: str, *, cut_off: bool = False) -> tuple[Label | None, str]:
    """Read the label, if the reply states one, and the explanation."""
    answer = without_thinking(text)
    stated = list(filter(None, map(_from_object, objects(answer, cut_off=cut_off))))
    foreword = answer.partition("{")[0]
    if len(stated) == 1 and stated[0][0] and not foreword and answer.endswith("}"):  # as the prompt asks
        return stated[0]
    said_first = _from_prose(foreword, cut_off) if stated else []
    # An object in mid-line after a stated label is quoted, as from a planted instruction.
    if not stated or (said_first and foreword.rpartition("\n")[2].strip()):
        return _agreed(_from_prose(answer, cut_off)), answer
    readable = [(label, explanation) for label, explanation in stated if label]  # the others echo the format
    afterword = "" if cut_off or "}" not in answer else answer.rpartition("}")[2]
    label = _agreed([label for label, _ in readable] + said_first + _from_prose(afterword, cut_off))
    return label, readable[-1][1] if readable else answer


def _from_object(item: dict[str, Any]) -> tuple[Label | None, str] | None:
    """Read the label and the explanation of a JSON object. None if it has no label field."""
    field = next((field for field in _FIELDS if field in item), None)
    value = item[field] if field else next(iter(item.values()), None)
    if isinstance(value, dict) and (field or len(item) == 1):  # {"result": {"label": ...}}
        return _from_object({plain_name(str(key)): inner for key, inner in value.items()})
    if not field:
        return None
    reasons = next((item[name] for name in _EXPLANATION_FIELDS if item.get(name)), "")
    explanation = " ".join(map(str, reasons)) if isinstance(reasons, list) else str(reasons)
    return _from_value(value[:_SENTENCE_CHARS], field) if isinstance(value, str) else None, explanation


@lru_cache(maxsize=256)  # nearly all are "real" or "fake"
def _from_value(value: str, field: str) -> Label | None:
    match = _BARE.fullmatch(_plain(value).strip())
    return _label(match, field) if match else None


def _from_prose(answer: str, cut_off: bool) -> list[Label | None]:
    """Read the labels of the clearest kind of statement that the text has."""
    lines = (" ".join(line.split()) for line in _plain(answer).splitlines())
    text = _HEADING.sub(r"\1: ", "\n".join(filter(None, lines)))
    sentences = [sentence[:_SENTENCE_CHARS] for sentence in _BREAK.split(text)]
    if cut_off:  # what follows the opening may be scratch work, and the last sentence is unfinished
        sentences = sentences[:-1][:1]
    keyed = [match for sentence in sentences if (match := _KEYED.fullmatch(sentence))]
    if finals := [match for match in keyed if match["final"]]:
        return [_label(match, match["key"]) for match in finals]
    ends = sentences[:1] + sentences[-1:]
    last = None if cut_off else _ABOUT_THE_POST.fullmatch(ends[-1])
    closing = [_label(last)] if last else []
    if keyed:
        return [_label(match, match["key"]) for match in keyed] + closing
    # A sentence that turns has no verdict in its first word: "True, the photo shows a ferry, but ..."
    bare = [match for end in ends if (match := _BARE.fullmatch(end)) and not _TURN.search(end)]
    labels = [_label(match) for match in bare] + closing
    if not cut_off and (first := _ABOUT_THE_POST.fullmatch(ends[0])):
        # An opening sentence stands only if nothing after it takes it back.
        rest = text[len(ends[0]) :]
        labels += [] if _TURN.search(rest) else [_label(first), *map(_side, _MENTION.finditer(rest))]
    return labels


def _plain(text: str) -> str:
    """Lower the case, remove markup, and turn full-width letters and punctuation into ASCII."""
    text = unicodedata.normalize("NFKC", text.translate(_WIDE_PUNCTUATION)).lower()
    return _MARKUP.sub("", text).replace("isnt", "is not")


def _label(statement: re.Match[str], key: str = "") -> Label | None:
    """Read a statement's label. "Real, but out of context" has none, nor has "answer: true" (to "is it fake?")."""
    if "answer" in key and statement["word"] in ("true", "false"):
        return None
    rest = statement.string[statement.end("word") :]
    return _agreed([_side(statement), *map(_side, _MENTION.finditer(rest))])


def _side(mention: re.Match[str]) -> Label:
    is_real_word = mention["word"] in _REAL.split("|")
    return "real" if is_real_word != bool(mention["negated"]) else "fake"


def _agreed(labels: list[Label | None]) -> Label | None:
    return labels[0] if len(set(labels)) == 1 else None
