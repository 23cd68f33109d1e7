"""Runs and submissions of format version 1, which knew a sample by its dose and not by its condition."""

from collections.abc import Mapping
from typing import Any

from driftbench_core.data.rows import Row

from ..conditions.base import ConditionInfo, Context, Trial
from ..conditions.contamination import Attack, condition_at
from ..contracts.changes import Changes, changes_in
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
    """Version 1 did not keep what was planted, so it is planted again."""
    for one in attack.conditions() if attack else ():
        if one.name == condition:
            post = Trial(one, Context(row, stored)).post_without_detector()
            return changes_in(post, row.id, {row.id: stored[row.id]}, keep_thumbnail=False)
    return {}
