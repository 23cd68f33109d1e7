"""`build filtered`: remove rows that blind probes solve, a few at a time, until the probes are at chance.

This is adversarial filtering after AFLite, but rows are drawn in proportion to the probes' margin. Taking only the
widest margins leaves the narrow ones all pointing the right way, and another probe finds them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, SETTINGS, seed_of
from driftbench_core.data.twins import twin_ids
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.progress import progress

from ..audit.cross_validation import CHANCE, TOLERANCE, CrossValidation, Margins, ProbeResult, standing
from ..audit.embeddings import Embeddings
from ..audit.features import Features
from ..audit.probes import FILTERS, Probe
from ..audit.traits import Traits, of_categories, read_traits
from ..scoring.folds import FOLDS, Groups
from ..scoring.intervals import Figure
from .filter_check import FilterCheck, check_setting
from .selection import Selection

_STEP = 0.03  # the share of a setting's rows that one round removes
_MAX_LEAD = 0.03  # over chance, that the best probe may keep
_PASSES = 3  # filtering one setting changes the others, so each is looked at again


def choose_filtered(
    dataset: Dataset,
    settings: Sequence[str],
    *,
    min_share: float,
    seed: int,
    embeddings: bool,
    cache_dir: Path | None = None,
) -> tuple[Selection, list[FilterCheck]]:
    """Filter `settings`, or all. Every setting is checked, since removing a row also removes rows of the others."""
    chosen = dataset.choose_settings(settings or dataset.settings)
    traits, groups = read_traits(dataset), Groups(dataset)
    rows = {setting: of_categories(traits, SETTINGS[setting]) for setting in dataset.settings}
    folds = groups.folds(["check", seed])
    if small := [setting for setting in chosen if not CrossValidation(rows[setting], folds).is_possible]:
        raise DriftBenchError(
            f"{', '.join(small)} of {dataset.manifest.name} has too few articles to filter: probes need {FOLDS} "
            "folds, with real and fake rows to train on for each."
        )
    with closing(Embeddings(dataset, cache_dir, enabled=embeddings)) as embedded:
        result = _Filter(traits, twin_ids(dataset), groups, embedded, seed)
        result.run(chosen, min_share)
        checks = [check_setting(setting, rows[setting], result.dropped, folds, embedded) for setting in rows]
    notes = [f"Filtered from {dataset.manifest.name}: rows that blind probes solve were removed with their families."]
    notes += [check.summary for check in checks]
    notes += [
        f"Filtering {setting} stopped before its probes were at chance: too few rows were left (--min-share "
        f"{min_share:g}). Remove that shortcut where the rows are made; `driftbench audit` shows what it is."
        for setting in chosen
        if setting in result.exhausted
    ]
    step = {
        "command": "filtered",
        "settings": chosen,
        "seed": seed,
        "min_share": min_share,
        "embedders": embedded.models,
        "probes": dict(result.probes_used),
        "checks": {check.setting: check.record() for check in checks},
    }
    kept = dataset.articles.keys() - result.dropped.keys()
    return Selection(kept, result.dropped, step, notes + embedded.notes), checks


class _Filter:
    """Removes each row with its original and all that original's variants, so that no post loses a part."""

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
        self._by_original: dict[str, list[str]] = defaultdict(list)  # the ids of an original and its variants
        for row in traits:
            self._by_original[seed_of(row.id)].append(row.id)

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
        """Cut the larger class, rows without a twin first. That can unbalance another setting, hence the loop."""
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
        encoded: dict[Probe, Features] = {}  # of the rows in `start`
        with progress(f"Filtering {setting}", None, "rounds", leave=False) as bar:
            while True:
                self._round += 1
                indices = [index for index, row in enumerate(start) if row.id not in self.dropped]
                # New folds each round, or the rows that are left would fool one division into folds and no other.
                folds = self._groups.folds(["filter", self._seed, self._round])
                validation = CrossValidation([start[index] for index in indices], folds)
                if not validation.is_possible:
                    break
                is_first = not encoded
                encoded = encoded or self._encode(start)
                results = [validation.run(probe, Features(encoded[probe].matrix[indices])) for probe in encoded]
                if is_first:
                    # Only a part with a proven shortcut is filtered. Chasing the others' noise would cost rows.
                    parts = {result.probe.part for result in results if _is_shortcut(result.accuracy)}
                    results = [result for result in results if result.probe.part in parts]
                    encoded = {result.probe: encoded[result.probe] for result in results}
                leads = [_lead(validation, result) for result in results]
                if not results or _is_near_chance(results, max(leads)):
                    return
                spare = min(len(self.rows(name)) - floor for name, floor in floors.items())
                if not (count := min(ceil(_STEP * len(indices) / 2), int(spare / 2))):
                    break
                used = self.probes_used[setting]
                used += [probe.key for probe in encoded if probe.key not in used]
                self._remove(setting, validation, results, leads, count)
                bar.update()
        if encoded:
            self.exhausted.add(setting)

    def _encode(self, rows: Sequence[Traits]) -> dict[Probe, Features]:
        return {probe: features for probe in FILTERS if (features := probe.encode(rows, probe.part, self._embeddings))}

    def _remove(
        self, setting: str, validation: CrossValidation, results: list[ProbeResult], leads: list[float], count: int
    ) -> None:
        """Remove `count` real and `count` fake rows."""
        signed_margins, ease = {}, np.zeros(len(validation.rows))
        for result, lead in zip(results, leads, strict=True):
            if lead > 0:
                signed_margins[result.probe.key] = signed = validation.towards_truth(result.margins)
                ease += lead * signed / result.margins.std()
        for pair in self._draw(setting, validation.rows, ease)[:count]:
            for index, other in (pair, pair[::-1]):
                if solvers := [key for key, signed in signed_margins.items() if signed[index] > 0]:
                    reason = f"solved blind in {setting} by {', '.join(solvers)}"
                else:
                    reason = f"removed with {validation.rows[other].id}, to keep {setting} balanced"
                self._drop(validation.rows[index], reason)

    def _draw(self, setting: str, rows: Sequence[Traits], ease: Margins) -> list[tuple[int, int]]:
        """Order pairs of a real and a fake row for removal. Twice the ease is twice as likely to be next."""
        indices = {seed_of(row.id): index for index, row in enumerate(rows)}
        # Where twins share their caption they go together, which keeps that caption under both labels.
        twins = self._twins if setting.endswith("OT") else {}
        partner = {index: indices[twins[seed]] for seed, index in indices.items() if twins.get(seed) in indices}
        weights = np.array([(ease[index] + ease[partner.get(index, index)]) / 2 for index in range(len(rows))])
        noise = self._random.gumbel(size=len(rows))
        # Twins go strictly by ease: fewer have to go, and other probes find no more in what is left.
        noise[list(partner)] = np.euler_gamma  # the noise's mean
        priority = np.log(weights.clip(1e-12)) + noise
        real, fake = ([int(index) for index in np.argsort(-priority) if rows[index].label == label] for label in LABELS)
        singles = zip(*([index for index in side if index not in partner] for side in (real, fake)), strict=False)
        pairs = {(first, second): (priority[first] + priority[second]) / 2 for first, second in singles}
        pairs |= {(index, partner[index]): priority[index] for index in real if index in partner}
        return sorted(pairs, key=pairs.__getitem__, reverse=True)

    def _drop(self, row: Traits, reason: str) -> None:
        for row_id in self._by_original[seed_of(row.id)]:
            self.dropped[row_id] = reason if row_id == row.id else f"of one family with {row.id}: {reason}"


def _is_shortcut(accuracy: Figure) -> bool:
    return standing(accuracy) == "above" and accuracy.value > CHANCE + TOLERANCE


def _is_near_chance(results: Sequence[ProbeResult], best_lead: float) -> bool:
    """Whether the best probe is within a standard error of chance, or no further above it than the worst is below.

    Removing more would only push the weaker probes further below chance.
    """
    worst = min(result.accuracy.value for result in results)
    return best_lead <= min(max(0.5 / sqrt(len(results[0].margins)), CHANCE - worst), _MAX_LEAD)


def _lead(validation: CrossValidation, result: ProbeResult) -> float:
    """Measure how far a probe is above chance, by its verdicts or by its ranking, whichever is better."""
    if not result.margins.std():
        return 0
    return max(result.accuracy.value, float(roc_auc_score(validation.is_fake, result.margins))) - CHANCE
