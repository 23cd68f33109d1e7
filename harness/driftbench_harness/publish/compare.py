"""Do two runs differ? A paired test on the posts that both answered."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest

from ..conditions.base import ConditionInfo
from ..contracts.sample import ORIGINAL, Outcome
from ..report.table import Cell, Number, Table
from ..run.results import Run
from ..scoring.metrics import OutcomeIndex, answered
from ..scoring.paired import LEVEL, Difference, difference
from ..tasks.base import Measure
from ..tasks.scores import measures

LARGE_GAP = 0.05  # from here on, a gap that the test cannot confirm is "undecided" and not "no difference"


class Match(NamedTuple):
    first: ConditionInfo
    second: ConditionInfo

    @property
    def differs(self) -> bool:
        return self.first != self.second


class Pairing:
    """The answered posts of two runs, matched by row and condition."""

    def __init__(self, first: Run, second: Run) -> None:
        if not (first.dataset.holds(second.dataset.fingerprint) or second.dataset.holds(first.dataset.fingerprint)):
            raise DriftBenchError(
                f"These runs are on different datasets: {first.dataset.name} and {second.dataset.name}."
            )
        self.runs = first, second
        self.matches = _matches(first.settings.conditions, second.settings.conditions)
        names: dict[str | None, str] = {one.name: other.name for one, other in self.matches}
        names[ORIGINAL] = ORIGINAL
        ours, theirs = ({item.key: item for item in answered(run.outcomes()) if item.condition} for run in self.runs)
        self.pairs = [
            (ours.pop(key), theirs.pop((key[0], names[key[1]])))
            for key in list(ours)
            if (key[0], names.get(key[1])) in theirs
        ]
        self.unpaired = {"A": list(ours.values()), "B": list(theirs.values())}
        if not self.pairs:
            raise DriftBenchError("These runs have no answered post in common.")

    @property
    def attacks_differ(self) -> bool:
        return any(match.differs for match in self.matches)

    def differences(self) -> list[Difference]:
        """The first decides: a headline figure that both runs have, or else the accuracy over all shared posts."""
        first, second = self.runs
        ours = [one for one, _ in self.pairs]
        theirs = [other._replace(condition=one.condition) for one, other in self.pairs]
        index = OutcomeIndex(ours)
        their_own = {one.name for one in measures(OutcomeIndex(other for _, other in self.pairs), second.settings)}
        sides = zip(measures(index, first.settings), measures(OutcomeIndex(theirs), first.settings), strict=True)
        found = [(one, other) for one, other in sides if not one.is_headline or one.name in their_own]
        if not (found and found[0][0].is_headline):
            found.insert(0, (Measure("All shared posts", [ours]), Measure("", [theirs])))
        return [difference(one.name, one.parts, other.parts, index) for one, other in found]

    def caveats(self) -> Iterator[str]:
        differing = {match.first.attack: match for match in reversed(self.matches) if match.differs}
        for one, other in reversed(differing.values()):
            yield f"The attacks differ (A: {_described(one, other)}; B: {_described(other, one)})."
        if differing:
            yield "Their posts are paired by row, each under its run's attack, so a gap there may be the attack's."
        for side, outcomes in self.unpaired.items():
            kinds: dict[str, list[Outcome]] = {"clean": [], "attacked": []}
            for outcome in outcomes:
                kinds["clean" if outcome.condition == ORIGINAL else "attacked"].append(outcome)
            for kind, found in kinds.items():
                if right := [item.correct for item in found]:
                    yield f"Left out: {len(right):,} {kind} posts that only {side} answered, {fmean(right):.1%} right."


def _matches(ours: Sequence[ConditionInfo], theirs: Sequence[ConditionInfo]) -> list[Match]:
    """By name. Where both runs have an attack but none of the same conditions of it, their first ones match."""
    by_name = {other.name: other for other in theirs}
    matches = [Match(one, by_name[one.name]) for one in ours if one.name in by_name]
    for one in ours:
        other = next((other for other in theirs if other.attack == one.attack), None)
        if other and all(match.first.attack != one.attack for match in matches):
            matches.append(Match(one, other))
    return matches


def _described(condition: ConditionInfo, other: ConditionInfo) -> str:
    if condition.title != other.title:
        return condition.title
    queries = f" with {condition.queries} queries" if condition.queries else ""
    return f"{condition.attack}{queries}, definition {digest(condition.definition)[:6]}"


def compare(first: Run, second: Run) -> list[Difference]:
    return Pairing(first, second).differences()


def comparison_table(first: Run, second: Run) -> Table:
    pairing = Pairing(first, second)
    differences = pairing.differences()
    rows: list[list[Cell]] = [
        [
            one.name,
            one.posts,
            Number.percent(one.first),
            Number.percent(one.second),
            Number.signed(one.gain),
            _p(one),
        ]
        for one in differences
    ]
    notes = [
        _verdict(pairing, differences),
        *pairing.caveats(),
        *dict.fromkeys([*first.dataset.warnings, *second.dataset.warnings]),
        "Each p-value is from an exact sign-flip test over articles. They are not corrected for their number.",
    ]
    title = f"Accuracy on {first.dataset.name}. A: {first.system}. B: {second.system}."
    return Table("comparison", title, ["", "Posts", "A", "B", "B minus A", "p"], rows, "\n".join(notes))


def _verdict(pairing: Pairing, differences: Sequence[Difference]) -> str:
    main = differences[0]
    test = f"({main.name.lower()}, p = {_p(main).text})"
    if main.p_value < LEVEL:
        first, second = pairing.runs
        winner = f"B ({second.system})" if main.gain.value > 0 else f"A ({first.system})"
        return f"The runs differ: {winner} {'scores higher' if pairing.attacks_differ else 'is better'} {test}."
    if gaps := [one for one in differences if abs(one.gain.value) >= LARGE_GAP or one.p_value < LEVEL]:
        gap = max(gaps, key=lambda one: abs(one.gain.value))
        return f"Undecided {test}, with a gap of {Number.signed(gap.gain).text} points at {gap.name}."
    if any(pairing.unpaired.values()):
        return f"Undecided: the runs are close on the posts that both answered {test}, but some are left out."
    return f"No difference is shown {test}."


def _p(difference: Difference) -> Number:
    return Number(difference.p_value, None, "{:.3f}" if difference.p_value >= 0.001 else "{:.1e}")
