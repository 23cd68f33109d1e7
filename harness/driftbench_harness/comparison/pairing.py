"""Paired tests of two runs, on the posts that both were shown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from driftbench_core.files import digest

from ..conditions.base import ConditionInfo
from ..contracts.sample import ORIGINAL, ScoredSample
from ..report.flags import VERSION_1, is_version_1
from ..run.results import Run
from ..scoring.metrics import SampleIndex, answered
from ..scoring.paired import Difference, Numbering, Verdicts, difference, shared
from ..tasks.contamination import DRIFT_SCORE
from ..tasks.robust_accuracy import ROBUST_ACCURACY
from ..tasks.scores import measures

ALL_POSTS = "All shared posts"
ROBUST_VERSION_1 = f"{ROBUST_ACCURACY}, {VERSION_1}"  # another measure, so it is never tested against today's


class RunVerdicts:
    """A run's verdicts, read once for all the pairs that it is in."""

    def __init__(self, run: Run, numbering: Numbering) -> None:
        self.run = run
        samples = run.samples()
        self.predictions = {sample.key: sample.prediction for sample in answered(samples) if sample.condition}
        renamed = {ROBUST_ACCURACY: ROBUST_VERSION_1} if is_version_1(run) else {}
        measured = [
            measure._replace(name=renamed.get(measure.name, measure.name))
            for measure in measures(SampleIndex(samples), run.settings)
        ]
        self.measures = {measure.name: measure._replace(parts=[]) for measure in measured}
        self.parts = {measure.name: list(map(numbering.verdicts, measure.parts)) for measure in measured}
        by_condition: dict[str, list[ScoredSample]] = defaultdict(list)
        for sample in samples:
            if sample.condition:
                by_condition[sample.condition].append(sample)
        self.conditions = {name: numbering.verdicts(group) for name, group in by_condition.items()}

    def posts(self, measure: str) -> int:
        return sum(len(part.posts) for part in self.parts[measure])

    def is_answered(self, measure: str) -> bool:
        return not any(part.unanswered.any() for part in self.parts[measure])


class ConditionPair(NamedTuple):
    first: ConditionInfo
    second: ConditionInfo


class Pairing:
    def __init__(self, first: RunVerdicts, second: RunVerdicts) -> None:
        self.verdicts = first, second
        self._matches = _matches(first.run.settings.conditions, second.run.settings.conditions)
        names = {ORIGINAL: ORIGINAL}
        # Which attacked posts a run has depends on its verdicts, if it skipped conditions.
        self._skips = any(verdicts.run.settings.robust_only for verdicts in self.verdicts)
        names |= {} if self._skips else {own.name: other.name for own, other in self._matches}
        self._shared = {
            (ours, theirs): shared(first.conditions[ours], second.conditions[theirs])
            for ours, theirs in names.items()
            if ours in first.conditions and theirs in second.conditions
        }
        self.differences = self._differences()

    def differing_attacks(self) -> list[ConditionPair]:
        """Give one match for each attack that is not the same in both runs."""
        matches = list(self._matches)
        if all(DRIFT_SCORE in verdicts.measures for verdicts in self.verdicts):
            matches.append(ConditionPair(*(verdicts.measures[DRIFT_SCORE].conditions[0] for verdicts in self.verdicts)))
        differing = {match.first.attack: match for match in reversed(matches) if match.first != match.second}
        return list(reversed(differing.values()))

    def attack_caveats(self) -> Iterator[str]:
        for own, other in self.differing_attacks():
            yield f"The attacks differ (A: {_described(own, other)}; B: {_described(other, own)})."
        if self.differing_attacks():
            yield "Their posts are paired by row, each under its run's attack, so a gap there may be the attack's."

    def left_out(self) -> Iterator[str]:
        for index, (letter, verdicts) in enumerate(zip("AB", self.verdicts, strict=True)):
            paired = {names[index]: both[index] for names, both in self._shared.items()}
            kinds = {"clean": np.zeros(2, int), "attacked": np.zeros(2, int)}
            for name, shown in verdicts.conditions.items():
                if name == ORIGINAL or not self._skips:
                    kind = "clean" if name == ORIGINAL else "attacked"
                    kinds[kind] += _tally(shown) - (_tally(paired[name]) if name in paired else 0)
            for kind, (posts, right) in kinds.items():
                if posts:
                    yield f"Left out: {posts:,} {kind} posts that only {letter} was shown, {right / posts:.1%} right."

    def _differences(self) -> list[Difference]:
        """Run the tests. The first decides: a headline figure that both have, or else all shared posts."""
        first, second = self.verdicts
        differences = []
        for name, ours, theirs in self._measures():
            parts = [shared(own, other) for own, other in zip(first.parts[ours], second.parts[theirs], strict=True)]
            if all(len(own.posts) for own, _ in parts):
                differences.append(difference(name, parts))
        has_headline = (
            differences and differences[0].name in first.measures and first.measures[differences[0].name].is_headline
        )
        if not has_headline and any(len(own.posts) for own, _ in self._shared.values()):
            ours_all, theirs_all = (Verdicts.joined(verdicts) for verdicts in zip(*self._shared.values(), strict=True))
            differences.insert(0, difference(ALL_POSTS, [(ours_all, theirs_all)]))
        return differences

    def _measures(self) -> Iterator[tuple[str, str, str]]:
        """Give each test's name, and the measure of either run."""
        first, second = self.verdicts
        for name, ours in first.measures.items():
            if name in second.measures:
                yield name, name, name
                continue
            for theirs in second.measures.values():
                is_match = (*ours.conditions, *theirs.conditions) in self._matches
                if is_match and ours.dose_of and ours.dose_of == theirs.dose_of:  # at the smallest dose of each
                    yield f"{ours.dose_of} planted", name, theirs.name


def _tally(verdicts: Verdicts) -> np.typing.NDArray[np.int64]:
    return np.array([len(verdicts.posts), verdicts.right.sum()])


def _matches(ours: Sequence[ConditionInfo], theirs: Sequence[ConditionInfo]) -> list[ConditionPair]:
    """Match conditions by name. Where both runs have an attack but no condition of it in common, the first match."""
    by_name = {other.name: other for other in theirs}
    matches = [ConditionPair(own, by_name[own.name]) for own in ours if own.name in by_name]
    for own in ours:
        other = next((other for other in theirs if other.attack == own.attack), None)
        if other and all(match.first.attack != own.attack for match in matches):
            matches.append(ConditionPair(own, other))
    return matches


def _described(condition: ConditionInfo, other: ConditionInfo) -> str:
    if condition.title != other.title:
        return condition.title
    if condition.version != other.version:
        return f"{condition.attack}, version {condition.version}"
    queries = f" with {condition.queries} queries" if condition.queries else ""
    return f"{condition.attack}{queries}, definition {digest(condition.definition)[:6]}"
