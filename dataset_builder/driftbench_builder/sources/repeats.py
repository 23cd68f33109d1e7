"""Drop the rows of a pairs file that repeat another, and refuse those that contradict one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from driftbench_core.data.manifest import About, Dropped
from driftbench_core.data.rows import Row
from driftbench_core.inputs.records import report
from driftbench_core.text import plural

from .seeds import Seed


class ListedRow(NamedTuple):
    """A row as its file lists it."""

    place: str
    seed: Seed
    image_key: str | None  # equal for rows that show one image; None where the file names no image


def drop_repeats(path: Path, listed: Sequence[ListedRow], about: About) -> list[Seed]:
    by_id: dict[str, ListedRow] = {}
    by_post: dict[tuple[str, str | None], ListedRow] = {}
    problems, repeats = [], []
    for entry in listed:
        row = entry.seed.row
        same_post = by_post.setdefault((row.caption, entry.image_key), entry)
        same_id = by_id.setdefault(row.id, entry)
        # With no image, twins differ only in their evidence.
        if (other := same_post.seed.row).label != row.label and (entry.image_key or _evidence(other) == _evidence(row)):
            problems.append(f"{entry.place}: the same pair as {same_post.place}, with the other label")
        elif same_id is not entry and same_id.seed.row == row and same_id.image_key == entry.image_key:
            repeats.append(Dropped(id=row.id, reason=f"{entry.place} repeats {same_id.place}, which is kept"))
        elif same_id is not entry:
            problems.append(
                f"{entry.place}: the same pair or the same ids as {same_id.place}, with other content; "
                "keep one, or give each its own article_id"
            )
    report(path, problems)
    if repeats:
        about.notes.append(f"Left out: {plural(len(repeats), 'exact repeat')} of earlier rows.")
        about.dropped += repeats
    return [entry.seed for entry in by_id.values()]


def _evidence(row: Row) -> tuple[object, object]:
    return row.image_evidence, row.text_evidence
