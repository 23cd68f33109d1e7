"""Wrong verdicts, each beside the post that it should be compared with."""

from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row, category_of, seed_of
from driftbench_core.files import digest

from ..contracts.sample import ORIGINAL, ScoredSample
from ..run.results import Run
from .shown import Key, ShownSample, read_shown

MAX_FAILURES = 200  # with two thumbnails each, the page stays under 10 MB whatever the size of the run


class Failure(NamedTuple):
    kind: str
    sides: list[ShownSample]  # the post to compare with, if there is one, and then the wrong one

    @property
    def row(self) -> Row:
        return self.sides[-1].row


class Total(NamedTuple):
    kind: str
    category: str
    wrong: int  # verdicts in the whole run, shown or not


def failures(
    run: Run, samples: list[ScoredSample], dataset: Dataset, limit: int | None
) -> tuple[list[Failure], list[Total]]:
    """Choose at most `limit` failures to show, and count all the wrong verdicts."""
    chosen, totals = _choose(samples, limit)
    (by_key,) = read_shown([run], {key for _, keys in chosen for key in keys}, dataset)
    return [Failure(kind, [by_key[key] for key in keys]) for kind, keys in chosen], totals


def _choose(samples: list[ScoredSample], limit: int | None) -> tuple[list[tuple[str, list[Key]]], list[Total]]:
    """Choose wrong verdicts in a seeded order, evenly across kinds and categories."""
    verdicts = {sample.key: sample for sample in samples if sample.condition and sample.status != "failed"}
    groups: dict[tuple[str, str], list[tuple[str, list[Key]]]] = defaultdict(list)
    wrong = sorted((key for key, sample in verdicts.items() if not sample.correct), key=digest)
    for key in wrong:
        row_id, condition = key
        before = (seed_of(row_id) if condition == ORIGINAL else row_id, ORIGINAL)
        keys = [before, key] if before != key and before in verdicts else [key]
        if len(keys) == 1:
            kind = "Wrong on its own"
        elif not verdicts[before].correct:
            kind = "Wrong both times"
        elif condition == ORIGINAL:
            kind = "Lost to the variation"
        else:
            kind = f"Flipped under {str(condition).partition('/')[0]}"
        groups[kind, category_of(row_id)].append((kind, keys))
    interleaved = chain.from_iterable(zip_longest(*(groups[name] for name in sorted(groups))))
    totals = [Total(*name, len(groups[name])) for name in sorted(groups)]
    return list(islice(filter(None, interleaved), limit)), totals
