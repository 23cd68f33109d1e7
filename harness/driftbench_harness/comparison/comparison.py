"""Every pair of some runs, tested on every figure that both have."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from driftbench_core.errors import DriftBenchError

from ..publish.submission import Submission
from ..publish.verify import verify
from ..run.results import RESULTS, Run
from ..scoring.intervals import Figure
from ..scoring.paired import LEVEL, Difference, Numbering, accuracy, holm
from .names import distinct_names
from .pairing import Pairing, RunVerdicts

FORMAT_VERSION = 1


class PairedTest(NamedTuple):
    first: int  # places among the runs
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
        numbering = Numbering()
        self.sides = [RunVerdicts(run, numbering) for run in runs]
        places = combinations(range(len(runs)), 2)
        self.pairings = {(one, other): Pairing(self.sides[one], self.sides[other]) for one, other in places}
        found = [(pair, one) for pair, pairing in self.pairings.items() for one in pairing.differences]
        if self.pairings and not found:
            raise DriftBenchError("These runs have no post in common.")
        corrected = holm([one.p_value for _, one in found])
        self.tests = [
            PairedTest(*pair, one, p_value, one is self.pairings[pair].differences[0])
            for (pair, one), p_value in zip(found, corrected, strict=True)
        ]
        # Each run's own figures, over all its posts.
        self.figures = [{name: accuracy(parts) for name, parts in side.parts.items()} for side in self.sides]
        measures = {name: one for side in self.sides for name, one in side.measures.items()}
        self.measures = sorted(measures, key=lambda name: not measures[name].is_headline)

    def leaders(self, measure: str) -> set[int]:
        """Find the runs that no other beats by the corrected test.

        A run on few posts, or with unanswered ones, is hard to beat however poor it is, so that does not make it lead.
        """
        values = {place: figures[measure].value for place, figures in enumerate(self.figures) if measure in figures}
        unbeaten = set(values) - {
            test.first if test.difference.gain.value > 0 else test.second
            for test in self.tests
            if test.difference.name == measure and test.holm_p_value < LEVEL
        }
        highest = max(values.values())
        posts = {
            place: self.sides[place].posts(measure)
            for place in unbeaten
            if values[place] == highest or self.sides[place].is_answered(measure)
        }
        return {place for place in posts if 2 * posts[place] >= max(posts.values())}

    def as_json(self) -> dict[str, Any]:
        def figure(found: Figure) -> dict[str, float]:
            return found._asdict()

        systems = [
            {
                "name": name,
                "run_id": run.run_id,
                "marks": run.marks,
                "cost": run.cost,
                "figures": {
                    measure: figure(found) | {"posts": side.posts(measure)} for measure, found in figures.items()
                },
            }
            for name, run, side, figures in zip(self.names, self.runs, self.sides, self.figures, strict=True)
        ]
        tests = [
            {
                "a": self.names[test.first],
                "b": self.names[test.second],
                "measure": test.difference.name,
                "posts": test.difference.posts,
                "a_accuracy": figure(test.difference.first),
                "b_accuracy": figure(test.difference.second),
                "b_minus_a": figure(test.difference.gain),
                "p_value": test.difference.p_value,
                "holm_p_value": test.holm_p_value,
                "attacks_differ": bool(self.pairings[test.first, test.second].differing_attacks()),
            }
            for test in self.tests
        ]
        dataset = {"name": self.dataset.name, "fingerprint": self.dataset.fingerprint}
        return {"format_version": FORMAT_VERSION, "dataset": dataset, "systems": systems, "tests": tests}


def open_run(named: Run | str | Path) -> Run:
    """A run, its folder, or a submission's file."""
    if isinstance(named, Run):
        return named
    path = Path(named)
    return verify(Submission.read(path), None) if path.is_file() and path.name != RESULTS else Run.load(path)
