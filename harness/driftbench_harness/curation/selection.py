"""A choice of rows, for the builder to write as a dataset."""

from typing import Any, NamedTuple


class Selection(NamedTuple):
    kept: set[str]
    dropped: dict[str, str]  # why, by row id
    step: dict[str, Any]  # how they were chosen, for the recipe
    notes: list[str]
