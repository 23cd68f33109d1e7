"""Stop a run whose replies mostly give no label: its score would measure the format, not the detector."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import sqrt

from driftbench_core.errors import DriftBenchError
from driftbench_core.text import single_line

from ..contracts.sample import ORIGINAL, Sample

_LEAST_POSTS = 20  # more than one article's, so that one picture that a model refuses cannot stop a run
_ADVICE = {
    "truncated": "They were cut off (truncated): raise max_tokens in --model_args, or have the model think less.",
    "refused": "They were refused by the service.",
    "invalid": "They are unreadable (invalid): try another model, or another wording with --prompts.",
}


@contextmanager
def stopping_if_unreadable(keep: Callable[[Sample], object], *, allowed: bool) -> Iterator[Callable[[Sample], None]]:
    """Wrap `keep` to stop as soon as clearly most clean posts have no label, or at the end if most have none."""
    statuses: Counter[str] = Counter()
    examples: dict[str, Sample] = {}

    def check(margin: float) -> None:
        missing = statuses.total() - statuses["ok"]
        if missing > statuses.total() / 2 + margin and not allowed:
            status = max(examples, key=statuses.__getitem__)
            raise DriftBenchError(
                f"{missing:,} of {statuses.total():,} clean posts got no label, so the run has stopped. "
                f"{_ADVICE[status]}\nThe reply on {examples[status].id}: "
                f"{single_line(examples[status].verdict.explanation[:600])!r}\n"
                "To go on and count such replies as wrong, pass --allow-unreadable. The replies so far are cached."
            )

    def checked_keep(sample: Sample) -> None:
        keep(sample)
        status = sample.verdict.status
        if sample.condition == ORIGINAL and status != "failed":
            statuses[status] += 1
            if status != "ok":
                examples.setdefault(status, sample)
            if statuses.total() >= _LEAST_POSTS:
                check(margin=sqrt(statuses.total()))  # two standard errors

    yield checked_keep
    check(margin=0)
