"""Order a leaderboard's entries by one score, and test each against the leader."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from driftbench_core.files import digest

from ..contracts.sample import ScoredSample
from ..report.flags import FLAGS, VERSION_1, is_version_1
from ..report.table import Number
from ..run.marks import Mark
from ..scoring.metrics import SampleIndex
from ..scoring.paired import LEVEL, Difference, Numbering, difference, shared
from ..tasks.contamination import DRIFT_SCORE
from ..tasks.robust_accuracy import ROBUST_ACCURACY
from ..tasks.scores import measures
from .submission import Submission

COPY = "copy"
# Marks that concern the other score only.
_NOT_ABOUT = {ROBUST_ACCURACY: (Mark.CHANGED_ATTACK, Mark.FEWER_ROWS), DRIFT_SCORE: (Mark.EARLIER_TEXTS, *FLAGS)}


class BoardEntry(NamedTuple):
    file: str
    submission: Submission  # without its predictions, which are large
    verdicts: str  # their digest, in which the order of the rows does not count
    headlines: dict[str, list[list[ScoredSample]]]  # the samples behind each ranked figure

    @classmethod
    def of(cls, file: str, submission: Submission) -> Self:
        samples = sorted((sample for sample in submission.samples() if sample.condition), key=lambda sample: sample.key)
        submission.predictions = []
        measured = measures(SampleIndex(samples), submission.settings)
        headlines = {measure.name: measure.parts for measure in measured if measure.is_headline}
        return cls(file, submission, digest([(*sample.key, sample.prediction) for sample in samples]), headlines)


class Standing(NamedTuple):
    entry: BoardEntry
    value: float | None  # the score in percent, rounded so that equal scores compare equal
    reasons: tuple[str, ...]  # why it is not ranked

    @classmethod
    def of(cls, entry: BoardEntry, score: str) -> Self:
        run = entry.submission
        figure = run.robust_figure if score == ROBUST_ACCURACY else run.drift_figure
        reasons: list[str] = [VERSION_1] if score == ROBUST_ACCURACY and is_version_1(run) else []
        reasons += [COPY if mark is Mark.COPY else mark for mark in run.marks if mark not in _NOT_ABOUT[score]]
        reasons += [] if figure or Mark.PARTIAL in reasons else [Mark.PARTIAL]
        return cls(entry, round(100 * figure.value, 7) if figure else None, tuple(reasons))


class Standings:
    def __init__(self, entries: Sequence[BoardEntry], score: str) -> None:
        self.score = score
        standings = (Standing.of(entry, score) for entry in entries)
        self.all = sorted(standings, key=lambda standing: (-(standing.value or 0), standing.entry.submission.system))
        scored = [standing for standing in self.all if standing.value is not None]
        # The ranked entries contend for the lead. If there are none, those with the slightest reasons do.
        sizes = Counter(standing.reasons for standing in scored)
        slightest = min(sizes, key=lambda key: (bool(FLAGS.keys() & key), len(key), -sizes[key]), default=None)
        self.contenders = [standing for standing in scored if standing.reasons == slightest]
        self._leads = {other.entry.file: self._lead_over(other) for other in scored if other is not self.contenders[0]}

    def rank(self, standing: Standing) -> str:
        """Give an entry's rank, or the reasons why it has none."""
        higher = sum((other.value or 0) > (standing.value or 0) for other in self.contenders)
        return ", ".join(standing.reasons) or str(1 + higher)

    def is_tied(self, standing: Standing) -> bool:
        lead = self._leads.get(standing.entry.file)
        return lead is not None and lead.p_value >= LEVEL

    def lead(self) -> str:
        """Say who leads, by how much, and whether the paired test shows it."""
        if not self.contenders:
            return "No entry is ranked, since none has this score."
        leader, *rest = self.contenders
        marked = f"marked {' and '.join(leader.reasons)}" if leader.reasons else "that is ranked"
        name, value = leader.entry.submission.system, f"{leader.value:.1f}%"
        opening = "No entry is ranked. " if leader.reasons else ""
        if not rest:
            return f"{opening}{name} is the only entry {marked}, with {value}."
        opening += f"Of those {marked}: " if leader.reasons else ""
        if level := [other.entry.submission.system for other in rest if other.value == leader.value]:
            return f"{opening}{' and '.join([name, *level])} share the lead, with {value}."
        second = rest[0].entry
        if not (lead := self._leads[second.file]):
            return f"{opening}{name} leads with {value}, but shares too few posts with the next entry for a test."
        gain = Number.signed(lead.gain)
        p_value = "p < 0.001" if lead.p_value < 0.001 else f"p = {lead.p_value:.3f}"
        is_shown = lead.p_value < LEVEL and lead.gain.value > 0
        return (
            f"{opening}{name} leads with {value}: {gain.text} points against {second.submission.system} "
            f"(95% interval {' to '.join(gain.bounds)}, paired on {lead.posts:,} posts). "
            f"The lead is {'shown' if is_shown else 'not shown'} ({p_value})."
        )

    def _lead_over(self, other: Standing) -> Difference | None:
        """Test the leader against an entry, on the posts that both have. None if a part of the score has none."""
        numbering = Numbering()
        sides = (map(numbering.verdicts, side.entry.headlines[self.score]) for side in (other, self.contenders[0]))
        parts = [shared(theirs, ours) for theirs, ours in zip(*sides, strict=True)]
        return difference(self.score, parts) if all(len(theirs.posts) for theirs, _ in parts) else None
