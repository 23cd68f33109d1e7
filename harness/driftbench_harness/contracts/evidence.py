"""One hit of a search, as a detector is shown it."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any, Self

_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^/:?#]+)")


class Evidence(str):
    """A search hit: its text, with the parts and the source of that text. What is not known is None.

    It compares and hashes as its text. It is read-only, since the posts of a row share it.
    """

    __slots__ = ("_fields",)
    _fields: tuple[str | None, ...]

    def __new__(
        cls,
        text: str,
        title: str | None = None,
        snippet: str | None = None,
        url: str | None = None,
        site: str | None = None,
        date: str | None = None,
    ) -> Self:
        if url and not site and (host := _HOST.match(url)):
            site = host[1].lower()
        item = str.__new__(cls, text)
        item._fields = (title if title or snippet else str(text), snippet, url, site, date)
        return item

    @property
    def title(self) -> str | None:  # type: ignore[override]
        return self._fields[0]

    @property
    def snippet(self) -> str | None:
        return self._fields[1]

    @property
    def url(self) -> str | None:
        return self._fields[2]

    @property
    def site(self) -> str | None:
        """Give the site that the search named, else the URL's host."""
        return self._fields[3]

    @property
    def date(self) -> str | None:
        return self._fields[4]

    def __reduce__(self) -> tuple[Any, ...]:
        return Evidence, record_of(self)


def record_of(item: Evidence) -> tuple[Any, ...]:
    """Return all that a detector can read of an item, in the order of the constructor's arguments."""
    return (str(item), *item._fields)


def is_copy(item: object, original: Evidence) -> bool:
    """Tell whether an item is the same record, or a plain string with its text."""
    return item == original and (not isinstance(item, Evidence) or item._fields == original._fields)


def places_in(originals: Sequence[Evidence], items: Sequence[object]) -> list[int | None]:
    """Find each item's place among the originals, or None if it is new. No place is given twice.

    Items are known by identity. A user's code may hand back a copy, which stands for an original that is missing.
    """
    by_identity = dict(zip(map(id, originals), count()))
    places = [by_identity.pop(id(item), None) for item in items]
    for number, item in enumerate(items):
        if places[number] is None and item in originals:
            free = (place for place in range(len(originals)) if place not in places)
            places[number] = next((place for place in free if is_copy(item, originals[place])), None)
    return places
