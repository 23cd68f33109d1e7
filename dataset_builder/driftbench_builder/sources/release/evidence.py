"""The release's evidence encodings, each turned into the one clean structure."""

import re
from typing import Any

from driftbench_core.data.rows import ImageEvidence, TextEvidence
from driftbench_core.inputs.literals import literal
from driftbench_core.text import replace_surrogates, unescape

_IMAGE_PREFIX = "Image occurs in:"
_SOURCED = re.compile(r"Title: (?P<title>.*?)（Source：(?P<source>.*)）", re.S)
_QUERY = re.compile(r"Infor?mation might relate to '(.*)'", re.S)

# A question's hit is `title.\n snippet`. A headline's is `title.passage`, so there the joining dot has to be
# told from the title's own: an ellipsis, initials, a decimal or a domain.
_JOINTS = [
    re.compile(r"(.*?)\.\n (.*)", re.S),
    re.compile(r"(.{0,120}? \.\.\.)\.(.*)", re.S),
    re.compile(r"(.*?)(?<!\b[A-Z])(?!(?<=\d)\.\d)\.(?![\s,]|(?:com?|org|net|gov|edu|uk|tv)\b)(.*)", re.S),
]


def image_evidence(raw: Any) -> list[ImageEvidence]:
    """Read image-search hits. An unknown encoding raises ValueError, so it is never stored as an empty result."""
    if isinstance(raw, str):
        raw = raw.strip().removeprefix(_IMAGE_PREFIX)
    items: list[ImageEvidence] = []
    for text in _texts(raw):
        sourced = _SOURCED.fullmatch(text)
        title, source = sourced.groups() if sourced else (text, "")
        items.append({"title": _clean(title), "source": _clean(source), "url": None})
    return items


def text_evidence(raw: Any) -> list[TextEvidence]:
    by_query = _decoded(raw) or {}
    if not isinstance(by_query, dict):
        raise ValueError(f"unknown text evidence: {str(raw)[:80]!r}")
    items: list[TextEvidence] = []
    for key, hits in by_query.items():
        query = match[1] if (match := _QUERY.fullmatch(key)) else key
        for hit in _texts(hits):
            title, snippet = _split(hit)
            items.append({"query": _clean(query), "title": _clean(title), "snippet": _clean(snippet), "url": None})
    return items


def _split(hit: str) -> tuple[str, str]:
    if not hit.startswith("Title: "):
        return "", hit
    text = hit.removeprefix("Title: ")
    match = next(filter(None, (joint.fullmatch(text) for joint in _JOINTS)), None)
    return (match[1], match[2]) if match else (text, "")


def _texts(raw: Any) -> list[str]:
    texts = _decoded(raw) or []
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"unknown evidence: {str(raw)[:80]!r}")
    return texts


def _decoded(raw: Any) -> Any:
    """Unwrap a value that may be stored in a string, as JSON or as a Python literal."""
    if not isinstance(raw, str):
        return raw
    if raw.strip() in ("", "Nothing found"):
        return None
    return literal(raw)


def _clean(text: str) -> str | None:
    return replace_surrogates(unescape(text)).strip() or None
