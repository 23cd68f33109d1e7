"""Runs and submissions of format version 1, which knew a sample by its dose and not by its condition."""

from collections.abc import Mapping
from typing import Any

from driftbench_core.data.rows import Row

from ..conditions.base import ConditionInfo, Context, Trial
from ..conditions.contamination import Attack, condition_at
from ..contracts.changes import Changes
from ..contracts.post import Post


def with_condition(fields: dict[str, Any]) -> dict[str, Any]:
    """A sample or a prediction of either version, as one of today's."""
    if "condition" in fields:
        return fields
    is_verdict = fields["task"] in ("detection", "contamination")
    kept = {name: value for name, value in fields.items() if name != "dose"}
    return kept | {"condition": condition_at(fields["dose"]) if is_verdict else None}


def conditions_of(attack: Attack | None) -> list[ConditionInfo]:
    return [condition.info() for condition in attack.conditions()] if attack else []


def left_out_rows(attack: Attack | None, notes: list[str]) -> bool:
    """Whether the run left a row out at every dose because it lacked the texts for the highest. A note says so."""
    has_note = any(note.endswith("planted texts are left out of contamination.") for note in notes)
    return has_note and attack is not None and max(attack.doses) > attack.headline_dose


def changes_of(attack: Attack | None, condition: str | None, row: Row, stored: Mapping[str, Post]) -> Changes:
    """Plant the texts again, since version 1 did not keep them."""
    for contaminated in attack.conditions() if attack else ():
        if contaminated.name == condition:
            return Trial(contaminated, Context(row, {row.id: stored[row.id]})).edit_without_detector().changes
    return {}
