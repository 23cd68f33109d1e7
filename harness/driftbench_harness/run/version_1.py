"""Runs and submissions of format version 1, which knew a sample by its dose and not by its condition."""

from collections.abc import Mapping
from typing import Any

from driftbench_core.data.rows import Row

from ..conditions.base import ConditionInfo, Context, PlannedPost
from ..conditions.contamination import Attack, condition_at
from ..contracts.changes import Changes
from ..contracts.post import Post


def with_condition(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert a sample or a prediction of version 1. Any other is returned as it is."""
    if "condition" in fields:
        return fields
    is_verdict = fields["task"] in ("detection", "contamination")
    kept = {name: value for name, value in fields.items() if name != "dose"}
    return kept | {"condition": condition_at(fields["dose"]) if is_verdict else None}


def conditions_of(attack: Attack | None) -> list[ConditionInfo]:
    return [condition.info() for condition in attack.conditions()] if attack else []


def changes_of(attack: Attack | None, condition: str | None, row: Row, stored: Mapping[str, Post]) -> Changes:
    """Plant the texts again, since version 1 did not keep them."""
    by_name = {contaminated.name: contaminated for contaminated in attack.conditions()} if attack else {}
    if condition not in by_name:
        return {}
    return PlannedPost(by_name[condition], Context(row, {row.id: stored[row.id]})).edit_without_detector().changes
