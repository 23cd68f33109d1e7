"""A choice of rows, for the builder to write as a dataset."""

from typing import Any, NamedTuple


class Selection(NamedTuple):
    kept: set[str]
    dropped: dict[str, str]  # why, by row id
    recipe: dict[str, Any]
    notes: list[str]
