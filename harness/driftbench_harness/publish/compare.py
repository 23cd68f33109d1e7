"""Do two runs differ? A paired test on the posts that both answered."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from driftbench_core.data.rows import SETTINGS
from driftbench_core.errors import DriftBenchError

from ..contracts.post import Attack
from ..contracts.sample import Outcome
from ..report.table import Cell, Number, Table
from ..run.results import Run
from ..scoring.intervals import Figure, mean
from ..scoring.metrics import OutcomeIndex, answered
from ..scoring.sign_flip import p_value
from ..tasks.scores import drift_parts

LEVEL = 0.05
LARGE_GAP = 0.05  # from here on, a gap that the test cannot confirm is "undecided" and not "no difference"


class Difference(NamedTuple):
    name: str
    posts: int
    first: Figure
    second: Figure
    gain: Figure  # the second's accuracy minus the first's
    p_value: float


class Pairing:
    """The answered posts of two runs, matched by row and dose. With no dose in common, the headline doses match."""

    def __init__(self, first: Run, second: Run) -> None:
        if not (first.dataset.holds(second.dataset.fingerprint) or second.dataset.holds(first.dataset.fingerprint)):
            raise DriftBenchError(
                f"These runs are on different datasets: {first.dataset.name} and {second.dataset.name}."
            )
        self.runs = first, second
        self.doses = {0: 0}  # the first's, to the second's
        self.attacks_differ = self.headlines_match = False
        if (attack := first.settings.attack) and (other := second.settings.attack):
            common = {dose: dose for dose in attack.doses if dose and dose in other.doses}
            if common:
                self.doses |= common
            elif attack.headline_dose and other.headline_dose:
                self.doses[attack.headline_dose] = other.headline_dose
            self.headlines_match = self.doses.get(attack.headline_dose) == other.headline_dose
            self.attacks_differ = not common or (attack.position, attack.channel) != (other.position, other.channel)
        ours, theirs = (
            {(item.id, item.dose): item for item in answered(run.outcomes()) if item.is_verdict} for run in self.runs
        )
        self.pairs = {
            (row_id, dose): (ours.pop((row_id, dose)), theirs.pop((row_id, self.doses[dose])))
            for row_id, dose in list(ours)
            if (row_id, self.doses.get(dose)) in theirs
        }
        self.unpaired = {"A": list(ours.values()), "B": list(theirs.values())}
        if not self.pairs:
            raise DriftBenchError("These runs have no answered post in common.")

    def differences(self) -> list[Difference]:
        """The first decides: the drift score, or else the accuracy over all shared posts."""
        shared = [ours for ours, _ in self.pairs.values()]
        index = OutcomeIndex(shared)
        drift = drift_parts(index, self.runs[0].settings.attack) if self.headlines_match else []
        groups = {"Drift score": drift} if drift else {"All shared posts": [shared]}
        planted = [dose for dose in self.doses if dose]
        for name, categories in SETTINGS.items():
            groups[name] = [index.outcomes("detection", categories)]
            for dose in planted:
                label = f"{name} planted" if planted == [1] or self.doses[dose] != dose else f"{name}, {dose} planted"
                groups[label] = [index.outcomes("contamination", categories, dose)]
        return [self._difference(name, parts, index) for name, parts in groups.items() if parts[0]]

    def _difference(self, name: str, parts: list[list[Outcome]], index: OutcomeIndex) -> Difference:
        others = [[self.pairs[item.id, item.dose][1] for item in part] for part in parts]
        before, after = (mean([index.accuracy(part) for part in side]) for side in (parts, others))
        right_before, right_after = (
            np.transpose([index.clusters(part).sums([item.correct for item in part]) for part in side])
            for side in (parts, others)
        )
        sizes = [len(part) for part in parts]
        p = p_value((right_after - right_before).astype(np.int64), sizes)
        return Difference(name, sum(sizes), before.share(), after.share(), (after - before).difference(), p)

    def caveats(self) -> Iterator[str]:
        attack, other = (run.settings.attack for run in self.runs)
        if attack and other and self.attacks_differ:
            yield (
                f"The attacks differ (A: {_described(attack)}; B: {_described(other)}).\n"
                "Planted posts are paired by row, each under its run's attack, so a gap there may be the attack's."
            )
        for side, outcomes in self.unpaired.items():
            for kind, task in [("clean", "detection"), ("planted", "contamination")]:
                if right := [item.correct for item in outcomes if item.task == task]:
                    yield f"Left out: {len(right):,} {kind} posts that only {side} answered, {fmean(right):.1%} right."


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


def _described(attack: Attack) -> str:
    return f"dose {','.join(map(str, attack.doses))}, {attack.position} in the {attack.channel} evidence"
