"""Split and compare the wording of titles, also in scripts that have no spaces."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff"  # Thai, Lao, Burmese, Khmer, Chinese, Japanese
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")
_NEEDLESS_SPACE = re.compile(rf"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_SEPARATOR = rf" [-|–—] | ?[|｜丨] ?|(?<=[{_UNSPACED}\uff00-\uffef])[-_–—－]+|[-_–—－]+(?=[{_UNSPACED}])"
_SITE_NAME = re.compile(rf"(?:{_SEPARATOR})[^-_|–—－｜丨]{{2,30}}$")


def words(text: str) -> list[str]:
    """Split a text at its spaces. In a script without them, two characters count as a word."""
    return _WORD.findall(text)


def joined(words: list[str]) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(words))


def site_name(title: str) -> str:
    """Find the site's name that ends a title, with its separator. Empty if there is none."""
    return match[0] if (match := _SITE_NAME.search(title)) else ""


def headline(title: str) -> str:
    """Strip a title of the names of its site and section, which are shorter."""
    return max(re.split(_SEPARATOR, title), key=len)


def distance(titles: Sequence[str], others: Sequence[str]) -> float:
    """Compute one minus the Dice overlap of character 4-grams, which needs no tokenizer for any script."""
    if titles == others:
        return 0
    first, second = _grams(*titles), _grams(*others)
    return 1 - 2 * len(first & second) / (len(first) + len(second))


@lru_cache(maxsize=2)  # the first is compared with several others
def _grams(*titles: str) -> set[Sequence[str]]:
    grams = set[Sequence[str]]()
    for title in titles:
        text = unicodedata.normalize("NFKC", title).casefold()
        grams.update(zip(text, text[1:], text[2:], text[3:], strict=False) if len(text) > 3 else [text])
    return grams
