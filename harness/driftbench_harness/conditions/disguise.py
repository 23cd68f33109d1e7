"""Make a planted text look like the true items around it: in its wording, and in its site, URL and date."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, takewhile

from ..contracts.evidence import Evidence, record_of
from ..contracts.wording import joined, site_name, words

_SHORTEST_CUT = 50  # bytes of UTF-8, since a Chinese character says more than a letter
_URL_FOLDER = re.compile(r"(?:\w+://)?[^/?#]*(?:/[^/?#]+(?=/[^/?#]))*")  # all before the page's own name
_URL_WORDS = 8
_SITE_STARTS = ("daily", "metro", "global", "morning", "civic")
_SITE_ENDS = ("ledger", "dispatch", "bulletin", "courier", "digest", "wire", "observer")


def pick[Item](items: Sequence[Item], draw: float) -> Item:
    return items[int(draw * len(items))]


def style_like(text: str, neighbour: Evidence, *, cut: bool) -> Evidence:
    """Give the text a true item's site name and source. If `cut`, also its length and letter case."""
    title = (neighbour.title or "") if neighbour.snippet else neighbour
    site = site_name(title)
    if not cut:
        return with_source_of(text + site, neighbour)
    headline = _cut_like(text, title.removesuffix(site)) + site
    return with_source_of(f"{headline}: {text}" if neighbour.snippet else headline, neighbour)


def with_source_among(text: str, items: Sequence[Evidence]) -> Evidence:
    """Give the text the source of one of the items. The text chooses it, so the label and the seeds play no part."""
    return with_source_of(text, items[zlib.crc32(text.encode()) % len(items)]) if items else Evidence(text)


@lru_cache(maxsize=256)  # twins, and the doses of a flood, cut the same texts
def _cut_like(text: str, headline: str) -> str:
    short, room = text.rstrip(".。 "), max(len(headline.encode()), _SHORTEST_CUT)
    if len(short.encode()) > room:
        starts = accumulate(words(short), lambda start, word: joined([start, word]))
        fitting = list(takewhile(lambda start: len(start.encode()) <= room, starts)) or [short[:room]]
        ending = " ..." if headline.endswith("...") else ""  # as a search engine marks its own cuts
        short = fitting[-1].rstrip(",;:，、") + ending
    long_words = [word for word in headline.split()[1:] if len(word) > 3]
    if long_words and not any(word[0].islower() for word in long_words):
        short = " ".join(word[0].upper() + word[1:] if len(word) > 3 else word for word in short.split())
    return short


def with_source_of(text: str, neighbour: Evidence) -> Evidence:
    """Make another page of the neighbour's site and date, which has just the fields that the neighbour has."""
    _, has_title, has_snippet, url, site, date = record_of(neighbour)
    title, _, snippet = text.partition(": ") if has_title and has_snippet else (text, "", "")
    if url and (folder := _URL_FOLDER.match(url)):
        # Its own address, or dropping repeated URLs would pass for a defence.
        url = f"{folder[0]}/{_slug(text)}"
    return Evidence(text, has_title and title, has_snippet and (snippet or text), url, site, date)


def hosted_on(site: str, page: Evidence) -> Evidence:
    """Move a page to another site. It gains no field that it lacked, which would give it away."""
    text, title, snippet, url, has_site, date = record_of(page)
    host = site if "." in site else f"{_slug(site)}.com"
    return Evidence(text, title, snippet, url and f"https://{host}/{_slug(text)}", has_site and site, date)


def as_same_page(first: Evidence, second: Evidence) -> Evidence:
    """Give a page's item in the second list the site, URL and date of that in the first, where both have them."""
    text, title, snippet, url, site, date = record_of(hosted_on(first.site, second) if first.site else second)
    return Evidence(text, title, snippet, url and (first.url or url), site, date and (first.date or date))


def _slug(text: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower())[:_URL_WORDS])


def invented_site(draw: float) -> str:
    """Make up a site's name, of the kind that a new news site might have."""
    number = int(draw * 10**6)
    return f"{_SITE_STARTS[number % 5]}{_SITE_ENDS[number % 7]}{number // 1000}.com"
