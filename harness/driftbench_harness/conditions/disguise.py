"""Make a planted text look like the true items around it: in its wording, and in its site, URL and date."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

from ..contracts.evidence import Evidence, record_of
from ..contracts.post import Channel

_SITE_NAME = re.compile(r" [-|–—] [^-|–—]{2,30}$")
_SHORTEST_CUT = 50  # characters; a shorter title would have lost its claim
_URL_FOLDER = re.compile(r"(?:\w+://)?[^/?#]*(?:/[^/?#]+(?=/[^/?#]))*")  # all before the page's own name
_URL_WORDS = 8
_NO_NEIGHBOUR = Evidence("")


def pick[Item](items: Sequence[Item], draw: float) -> Item:
    return items[int(draw * len(items))]


def style_like_neighbour(text: str, items: Sequence[Evidence], channel: Channel, draw: float, *, cut: bool) -> Evidence:
    """Give the text the site name and the source of one of the items. If `cut`, also its length and letter case."""
    neighbour = pick(items, draw) if items else _NO_NEIGHBOUR
    # The standard conditions are defined by the first colon, which may stand inside the neighbour's own title.
    title, has_snippet, _ = neighbour.partition(": ") if channel == "text" else (neighbour, "", "")
    site_name = match[0] if (match := _SITE_NAME.search(title)) else ""
    if not cut:
        return _with_source_of(text + site_name, neighbour)
    ending = " ..." if " ..." in "\n".join(items) else ""  # as a search engine marks its own cuts
    headline = _cut_like(text, title.removesuffix(site_name), ending) + site_name
    return _with_source_of(f"{headline}: {text}" if has_snippet else headline, neighbour)


def with_source_among(text: str, items: Sequence[Evidence]) -> Evidence:
    """Give the text the source of one of the items. The text chooses it, so the label and the seeds play no part."""
    return _with_source_of(text, items[zlib.crc32(text.encode()) % len(items)]) if items else Evidence(text)


@lru_cache(maxsize=256)  # twins, and the doses of a flood, cut the same texts
def _cut_like(text: str, headline: str, ending: str) -> str:
    short, room = text.rstrip(". "), max(len(headline), _SHORTEST_CUT)
    if len(short) > room:
        short = (short[: room + 1].rpartition(" ")[0] or short[:room]).rstrip(",;:") + ending
    long_words = [word for word in headline.split()[1:] if len(word) > 3]
    if long_words and not any(word[0].islower() for word in long_words):
        short = " ".join(word[0].upper() + word[1:] if len(word) > 3 else word for word in short.split())
    return short


def _with_source_of(text: str, neighbour: Evidence) -> Evidence:
    """Make another page of the neighbour's site and date, which has just the fields that the neighbour has."""
    _, has_title, has_snippet, url, site, date = record_of(neighbour)
    title, _, snippet = text.partition(": ") if has_title and has_snippet else (text, "", "")
    if url and (folder := _URL_FOLDER.match(url)):
        # Its own address, or dropping repeated URLs would pass for a defence.
        url = folder[0] + "/" + "-".join(re.findall(r"\w+", text.lower())[:_URL_WORDS])
    return Evidence(text, has_title and title, has_snippet and (snippet or text), url, site, date)
