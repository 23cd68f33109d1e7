"""Adversarial filtering: remove rows that blind probes solve, a few at a time, until the probes are at chance.

After AFLite, but rows are drawn in proportion to the probes' margin. Taking only the widest
margins leaves the narrow ones all pointing the right way, and another probe finds them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from driftbench_core.data.rows import LABELS, SETTINGS, seed_of
from driftbench_core.files import digest
from driftbench_core.progress import progress

from ..scoring.folds import Groups
from ..scoring.intervals import Figure
from .cross_validation import CHANCE, TOLERANCE, CrossValidation, Margins, standing
from .embeddings import Embeddings
from .probes import FILTERS, Probe
from .traits import Traits, of_categories

_STEP = 0.03  # the share of a setting's rows that one round removes
_MOST_LEFT = 0.03  # of the best probe's lead over chance
_PASSES = 3  # filtering one setting changes the others, so each is looked at again


class Filter:
    """A row goes with its whole family. Every variant then keeps its original, and all twins keep all their parts."""

    def __init__(
        self, traits: Sequence[Traits], twins: Mapping[str, str], groups: Groups, embeddings: Embeddings, seed: int
    ) -> None:
        self.dropped: dict[str, str] = {}  # why, by row id
        self.probes_used: dict[str, list[str]] = defaultdict(list)  # by setting
        self.exhausted: set[str] = set()  # settings that still had a shortcut when no more rows could go
        self._traits = traits
        self._twins = {**twins, **{fake: real for real, fake in twins.items()}}
        self._groups = groups
        self._embeddings = embeddings
        self._seed = seed
        self._random = np.random.default_rng(int(digest(seed), 16))
        self._round = 0
        self._families: dict[str, list[str]] = defaultdict(list)
        for row in traits:
            self._families[seed_of(row.id)].append(row.id)

    def run(self, settings: Sequence[str], min_share: float) -> None:
        self._balance(settings)
        floors = {setting: min_share * len(self.rows(setting)) for setting in settings}
        settled: dict[str, int] = {}  # how many rows were gone when each setting was last found at chance
        for setting in [*settings] * _PASSES:
            if settled.get(setting) != len(self.dropped) and setting not in self.exhausted:
                before = len(self.dropped)
                self._filter(setting, floors)
                self._balance(settings)
                settled[setting] = before

    def rows(self, setting: str) -> list[Traits]:
        return [row for row in of_categories(self._traits, SETTINGS[setting]) if row.id not in self.dropped]

    def _balance(self, settings: Sequence[str]) -> None:
        """Rows without a twin go first. A family's going can unbalance another setting, hence the loop."""
        before = -1
        while before != len(self.dropped):
            before = len(self.dropped)
            for setting in settings:
                rows = self.rows(setting)
                fewer, more = sorted(([row for row in rows if row.label == label] for label in LABELS), key=len)
                present = {seed_of(row.id) for row in rows}
                more.sort(key=lambda row: (self._twins.get(seed_of(row.id)) in present, digest(self._seed, row.id)))
                for row in more[: len(more) - len(fewer)]:
                    self._drop(row, f"{setting} had more {row.label} rows than the other class")

    def _filter(self, setting: str, floors: Mapping[str, float]) -> None:
        start = self.rows(setting)
        matrices: dict[Probe, Any] = {}
        with progress(f"Filtering {setting}", None, "rounds", leave=False) as bar:
            while True:
                self._round += 1
                places = [place for place, row in enumerate(start) if row.id not in self.dropped]
                # New folds each round, or the rows that are left would fool one division into folds and no other.
                folds = self._groups.folds(["filter", self._seed, self._round])
                validation = CrossValidation([start[place] for place in places], folds)
                if not validation.is_possible:
                    break
                is_first = not matrices
                matrices = matrices or self._encode(start)
                margins = {probe: validation.margins(probe, matrix[places]) for probe, matrix in matrices.items()}
                if is_first:
                    # Only a part with a proven shortcut is filtered. Chasing the others' noise would cost rows.
                    parts = {p.part for p, found in margins.items() if _is_shortcut(validation.accuracy(found))}
                    margins = {probe: found for probe, found in margins.items() if probe.part in parts}
                    matrices = {probe: matrices[probe] for probe in margins}
                skill = {probe: _skill(validation, found) for probe, found in margins.items()}
                if not skill or _is_near_chance(validation, margins, max(skill.values())):
                    return
                spare = min(len(self.rows(name)) - floor for name, floor in floors.items())
                if not (count := min(ceil(_STEP * len(places) / 2), int(spare / 2))):
                    break
                used = self.probes_used[setting]
                used += [probe.key for probe in margins if probe.key not in used]
                self._remove(setting, validation, margins, skill, count)
                bar.update()
        if matrices:
            self.exhausted.add(setting)

    def _encode(self, rows: Sequence[Traits]) -> dict[Probe, Any]:
        found = {probe: probe.encode(rows, probe.part, self._embeddings) for probe in FILTERS}
        return {probe: features.matrix for probe, features in found.items() if features}

    def _remove(
        self,
        setting: str,
        validation: CrossValidation,
        margins: Mapping[Probe, Margins],
        skill: Mapping[Probe, float],
        count: int,
    ) -> None:
        """Remove `count` real and `count` fake rows."""
        ahead = {probe: validation.towards_truth(found) for probe, found in margins.items() if skill[probe] > CHANCE}
        ease = np.sum([(skill[probe] - CHANCE) * ahead[probe] / margins[probe].std() for probe in ahead], axis=0)
        for pair in self._draw(setting, validation.rows, ease)[:count]:
            for place, other in (pair, pair[::-1]):
                if solvers := [probe.key for probe, found in ahead.items() if found[place] > 0]:
                    reason = f"solved blind in {setting} by {', '.join(solvers)}"
                else:
                    reason = f"removed with {validation.rows[other].id}, to keep {setting} balanced"
                self._drop(validation.rows[place], reason)

    def _draw(self, setting: str, rows: Sequence[Traits], ease: Margins) -> list[tuple[int, int]]:
        """Pairs of a real and a fake row in the order of removal. Twice the ease is twice as likely to be next."""
        places = {seed_of(row.id): place for place, row in enumerate(rows)}
        # Where twins share their caption they go together, which keeps that caption under both labels.
        twins = self._twins if setting.endswith("OT") else {}
        partner = {place: places[twins[seed]] for seed, place in places.items() if twins.get(seed) in places}
        weights = np.array([(ease[place] + ease[partner.get(place, place)]) / 2 for place in range(len(rows))])
        noise = self._random.gumbel(size=len(rows))
        # Twins go strictly by ease: fewer have to go, and other probes find no more in what is left.
        noise[list(partner)] = np.euler_gamma  # the noise's mean
        priority = np.log(weights.clip(1e-12)) + noise
        real, fake = ([int(place) for place in np.argsort(-priority) if rows[place].label == label] for label in LABELS)
        singles = zip(*([place for place in side if place not in partner] for side in (real, fake)), strict=False)
        pairs = {(first, second): (priority[first] + priority[second]) / 2 for first, second in singles}
        pairs |= {(place, partner[place]): priority[place] for place in real if place in partner}
        return sorted(pairs, key=pairs.__getitem__, reverse=True)

    def _drop(self, row: Traits, reason: str) -> None:
        for row_id in self._families[seed_of(row.id)]:
            self.dropped[row_id] = reason if row_id == row.id else f"of one family with {row.id}: {reason}"


def _is_shortcut(accuracy: Figure) -> bool:
    return standing(accuracy) == "above" and accuracy.value > CHANCE + TOLERANCE


def _is_near_chance(validation: CrossValidation, margins: Mapping[Probe, Margins], best: float) -> bool:
    """The best probe is within a standard error of chance, or no further above it than the worst is below.

    Removing more would only push the weaker probes further below chance.
    """
    worst = min(validation.accuracy(found).value for found in margins.values())
    return best - CHANCE <= min(max(0.5 / sqrt(len(validation.rows)), CHANCE - worst), _MOST_LEFT)


def _skill(validation: CrossValidation, margins: Margins) -> float:
    """A probe is at chance only if both its verdicts and its ranking are."""
    if not margins.std():
        return CHANCE
    return max(validation.accuracy(margins).value, float(roc_auc_score(validation.is_fake, margins)))
