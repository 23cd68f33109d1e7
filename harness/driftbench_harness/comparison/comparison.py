"""Test every pair of runs on every figure that both have."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from driftbench_core.errors import DriftBenchError

from ..publish.submission import Submission
from ..publish.verify import verify
from ..report.bar import bar_to_beat
from ..report.flags import robust_flags
from ..run.results import RESULTS, Run
from ..scoring.paired import LEVEL, Difference, Numbering, accuracy, holm
from ..tasks.robust_accuracy import ROBUST_ACCURACY
from .names import distinct_names
from .pairing import ROBUST_VERSION_1, Pairing, RunVerdicts

FORMAT_VERSION = 1


class PairedTest(NamedTuple):
    first: int  # indices of the runs
    second: int
    difference: Difference
    holm_p_value: float
    is_deciding: bool


class Comparison:
    def __init__(self, runs: Sequence[Run]) -> None:
        if not runs:
            raise DriftBenchError("Name the runs to compare.")
        self.dataset = max((run.dataset for run in runs), key=lambda dataset: len(dataset.extends))
        if other := next((run.dataset for run in runs if not self.dataset.holds(run.dataset.fingerprint)), None):
            raise DriftBenchError(f"These runs are on different datasets: {self.dataset.name} and {other.name}.")
        self.runs = list(runs)
        self.names = distinct_names(runs)
        self.bars = [bar_to_beat(run, runs) for run in runs]
        numbering = Numbering()
        self.verdicts = [RunVerdicts(run, numbering) for run in runs]
        pairs = combinations(range(len(runs)), 2)
        self.pairings = {(a, b): Pairing(self.verdicts[a], self.verdicts[b]) for a, b in pairs}
        tested = [(pair, difference) for pair, pairing in self.pairings.items() for difference in pairing.differences]
        if self.pairings and not tested:
            raise DriftBenchError("These runs have no post in common.")
        corrected = holm([difference.p_value for _, difference in tested])
        self.tests = [
            PairedTest(*pair, difference, p_value, difference is self.pairings[pair].differences[0])
            for (pair, difference), p_value in zip(tested, corrected, strict=True)
        ]
        # Each run's own figures, over all its posts.
        self.figures = [{name: accuracy(parts) for name, parts in verdicts.parts.items()} for verdicts in self.verdicts]
        measures = {name: measure for verdicts in self.verdicts for name, measure in verdicts.measures.items()}
        self.measures = sorted(
            measures,
            key=lambda name: (name != ROBUST_ACCURACY, name != ROBUST_VERSION_1, not measures[name].is_headline),
        )

    def leaders(self, measure: str) -> set[int]:
        """Find the runs that no other beats by the corrected test.

        A run on few posts, or with unanswered ones, is hard to beat however poor it is, so that does not make it lead.
        A flagged robust accuracy neither leads nor beats another.
        """
        values = {index: figures[measure].value for index, figures in enumerate(self.figures) if measure in figures}
        if measure == ROBUST_ACCURACY:
            values = {index: value for index, value in values.items() if not robust_flags(self.runs[index])}
        unbeaten = set(values) - {
            test.first if test.difference.gain.value > 0 else test.second
            for test in self.tests
            if test.difference.name == measure
            and test.holm_p_value < LEVEL
            and {test.first, test.second} <= values.keys()
        }
        highest = max(values.values(), default=0)
        posts = {
            index: self.verdicts[index].posts(measure)
            for index in unbeaten
            if values[index] == highest or self.verdicts[index].is_answered(measure)
        }
        return {index for index in posts if 2 * posts[index] >= max(posts.values())}

    def as_json(self) -> dict[str, Any]:
        systems = [
            {
                "name": name,
                "run_id": run.run_id,
                "marks": run.marks,
                "certified_accuracy": run.certified_figure and run.certified_figure._asdict(),
                "bar_to_beat": bar and {"value": bar.value, **bar._asdict()},
                "cost": run.cost,
                "figures": {
                    measure: figure._asdict() | {"posts": verdicts.posts(measure)}
                    for measure, figure in figures.items()
                },
            }
            for name, run, bar, verdicts, figures in zip(
                self.names, self.runs, self.bars, self.verdicts, self.figures, strict=True
            )
        ]
        tests = [
            {
                "a": self.names[test.first],
                "b": self.names[test.second],
                "measure": test.difference.name,
                "posts": test.difference.posts,
                "a_accuracy": test.difference.first._asdict(),
                "b_accuracy": test.difference.second._asdict(),
                "b_minus_a": test.difference.gain._asdict(),
                "p_value": test.difference.p_value,
                "holm_p_value": test.holm_p_value,
                "attacks_differ": bool(self.pairings[test.first, test.second].differing_attacks()),
            }
            for test in self.tests
        ]
        dataset = {"name": self.dataset.name, "fingerprint": self.dataset.fingerprint}
        return {"format_version": FORMAT_VERSION, "dataset": dataset, "systems": systems, "tests": tests}


def open_run(named: Run | str | Path) -> Run:
    """Open a run, its folder, or a submission's file."""
    if isinstance(named, Run):
        return named
    path = Path(named)
    return verify(Submission.read(path), None) if path.is_file() and path.name != RESULTS else Run.load(path)
