"""Do two runs differ? A paired test on the posts that both answered."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from driftbench_core.errors import DriftBenchError
from driftbench_core.rows import SETTINGS

from ..estimates import Figure, mean
from ..metrics import Ledger, answered
from ..report.table import Cell, Number, Table
from ..runs import Run
from ..samples import Outcome
from ..scoring import drift_parts

LEVEL = 0.05


class Difference(NamedTuple):
    name: str
    posts: int
    first: Figure
    second: Figure
    gain: Figure  # the second's accuracy minus the first's
    p_value: float


def compare(first: Run, second: Run) -> list[Difference]:
    """The first difference decides: the drift score, or else the accuracy over all shared posts."""
    if first.dataset.fingerprint != second.dataset.fingerprint:
        raise DriftBenchError(f"These runs are on different datasets: {first.dataset.name} and {second.dataset.name}.")
    attack, other = first.settings.attack, second.settings.attack
    same_attack = attack and other and (attack.position, attack.channel) == (other.position, other.channel)
    tasks = ["detection"] + ["contamination"] * bool(same_attack)
    theirs = {(item.id, item.dose): item for item in answered(second.outcomes()) if item.task in tasks}
    shared = [item for item in answered(first.outcomes()) if item.task in tasks and (item.id, item.dose) in theirs]
    if not shared:
        raise DriftBenchError("These runs have no answered post in common.")
    ledger = Ledger(shared)

    def difference(name: str, parts: list[list[Outcome]]) -> Difference:
        others = [[theirs[item.id, item.dose] for item in part] for part in parts]
        before, after = (mean([ledger.accuracy(part) for part in side]) for side in (parts, others))
        gain = after - before
        by_article = gain.influence + gain.value * gain.weight  # these sum to the gain
        return Difference(
            name, sum(map(len, parts)), before.share(), after.share(), gain.difference(), _p_value(by_article)
        )

    drift = drift_parts(ledger, attack)
    groups = {"Drift score": drift} if drift else {"All shared posts": [shared]}
    for name, categories in SETTINGS.items():
        groups[name] = [ledger.outcomes("detection", categories)]
        groups[f"{name} planted"] = [
            ledger.outcomes("contamination", categories, attack.headline_dose if attack else 0)
        ]
    return [difference(name, parts) for name, parts in groups.items() if parts[0]]


def _p_value(by_article: np.ndarray) -> float:
    """If the systems are alike, each article's difference is as likely to have the other sign."""
    differing = by_article[np.abs(by_article) > 1e-12]
    if len(differing) < 2:
        return 1.0
    test = stats.permutation_test([differing], np.sum, permutation_type="samples", n_resamples=1999, batch=100, rng=0)
    return float(test.pvalue)


def comparison_table(first: Run, second: Run, differences: list[Difference]) -> Table:
    rows: list[list[Cell]] = [
        [
            one.name,
            one.posts,
            Number.percent(one.first),
            Number.percent(one.second),
            Number.signed(one.gain),
            Number(one.p_value, None, "{:.3f}"),
        ]
        for one in differences
    ]
    main = differences[0]
    winner = f"B ({second.system})" if main.gain.value > 0 else f"A ({first.system})"
    verdict = f"The runs differ: {winner} is better" if main.p_value < LEVEL else "No difference is shown"
    note = (
        f"{verdict} ({main.name.lower()}, p = {main.p_value:.3f}, by a paired permutation test over articles).\n"
        "The other rows' p-values are not corrected for their number."
    )
    title = f"Accuracy on {first.dataset.name}. A: {first.system}. B: {second.system}."
    return Table("comparison", title, ["", "Posts", "A", "B", "B minus A", "p"], rows, note)
