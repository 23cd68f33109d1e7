"""Explain a probe that is not at chance: the features and the rows behind its figure, and the remedy."""

import shlex
import textwrap
from copy import deepcopy
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.sparse import issparse

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Label
from driftbench_core.text import single_line

from ..report.table import Number
from .cross_validation import CHANCE, TOLERANCE, CrossValidation, ProbeResult
from .traits import Part, Traits

MAX_FEATURES, MAX_ROWS = 5, 3  # for each label
_EXCERPT = 200

_EVIDENCE = "Search for both classes with one retriever at one time, and leave out fact checks"
_AT_THE_SOURCE: dict[Part, str] = {
    "caption": "Use each caption under both labels, as `eval --tasks robustness` does",
    "image_evidence": _EVIDENCE,
    "text_evidence": _EVIDENCE,
    "sites": _EVIDENCE,
    "dates": _EVIDENCE,
    "image_file": "Save the images of both classes at one size, format and quality",
    "image": "Take the images of both classes from one source, or use each image under both labels",
}
_BELOW_CHANCE = (
    "Look for near-copies of these rows under the other label, and give them one article_id. If the dataset was "
    "filtered, that overshot: filter its source with another --seed, or a higher --min-share."
)
_SHUFFLED = "None: with shuffled labels, about one interval in twenty misses 50 by luck."


class TellingFeature(BaseModel):
    name: str
    points_to: Label
    measure: Literal["share", "mean"]  # the share of a class's rows that have the word, or its mean value
    real: float
    fake: float


class ExampleRow(BaseModel):
    id: str
    label: Label
    text: str  # the start of what the probe read; for an image, of its caption


class Finding(BaseModel):
    setting: str
    probe: str
    standing: Literal["above", "below"]
    summary: str
    features: list[TellingFeature]
    rows: list[ExampleRow]
    remedy: str

    def terminal(self) -> str:
        lines = [self.summary]
        for label in LABELS:
            if features := [_describe(feature) for feature in self.features if feature.points_to == label]:
                lines.append(f"  Points to {label} (real / fake rows): {', '.join(features)}")
        if self.rows:
            lines.append(
                f"  The rows that it is surest of, and gets {'right' if self.standing == 'above' else 'wrong'}:"
            )
        lines += [
            f"    {single_line(row.id)}: {textwrap.shorten(single_line(row.text), 90) or '(nothing)'}"
            for row in self.rows
        ]
        return "\n".join([*lines, f"  Remedy: {self.remedy}"])


def explain_result(
    result: ProbeResult, validation: CrossValidation, setting: str, dataset: Dataset, *, is_shuffled: bool
) -> Finding:
    """Describe a probe that is not at chance. Shuffled labels have no cause to show, and need no remedy."""
    probe, is_above = result.probe, result.accuracy.value > CHANCE
    shown = Number.percent(result.accuracy)
    assert shown
    verdict = "beats chance" if is_above else "lies below chance, so its opposite beats chance"
    return Finding(
        setting=setting,
        probe=probe.key,
        standing="above" if is_above else "below",
        summary=f"{setting}: the probe on {probe.title.lower()} ({probe.key}) {verdict}: {shown.with_interval('% ')}.",
        features=_telling_features(result, validation) if is_above and not is_shuffled else [],
        rows=[] if is_shuffled else _surest_rows(result, validation, right=is_above),
        remedy=_SHUFFLED if is_shuffled else _remedy(probe.part, result.accuracy.value, setting, dataset),
    )


def _remedy(part: Part, accuracy: float, setting: str, dataset: Dataset) -> str:
    if accuracy < CHANCE:
        return _BELOW_CHANCE
    if part in ("sites", "dates"):  # `build filtered` does not read them
        return f"{_AT_THE_SOURCE[part]}; or leave the {part} out of the dataset."
    if accuracy <= CHANCE + TOLERANCE:
        return f"{_AT_THE_SOURCE[part]}. The signal is too slight for `build filtered` to spend rows on."
    if setting not in dataset.settings:  # only whole settings can be filtered
        return f"{_AT_THE_SOURCE[part]}."
    command = f"driftbench build filtered --dataset {shlex.quote(dataset.location)} --out DIR"
    return f"{_AT_THE_SOURCE[part]}; or remove the rows that give the label away: {command}"


def _telling_features(result: ProbeResult, validation: CrossValidation) -> list[TellingFeature]:
    """List the features with most weight in the probe, when it is fitted on all rows."""
    features = result.features
    if not len(features.names):
        return []
    is_fake, are_counts = validation.is_fake, issparse(features.matrix)
    model = deepcopy(result.probe.classifier).fit(features.matrix, is_fake)[-1]
    values = features.matrix.sign() if are_counts else features.matrix
    real, fake = (np.asarray(values[side].sum(axis=0)).ravel() / side.sum() for side in (~is_fake, is_fake))
    leaning = np.sign((fake - real).round(9))
    # A weight against the feature's own leaning only corrects other features, and would mislead a reader.
    weights = model.coef_[0] * leaning if hasattr(model, "coef_") else model.feature_importances_
    order = [index for index in np.argsort(-weights, kind="stable") if weights[index] > weights.max() / 10]
    sides: dict[Label, int] = {"real": -1, "fake": 1}
    return [
        TellingFeature(
            name=str(features.names[index]),
            points_to=label,
            measure="share" if are_counts else "mean",
            real=real[index],
            fake=fake[index],
        )
        for label, sign in sides.items()
        for index in [index for index in order if leaning[index] == sign][:MAX_FEATURES]
    ]


def _surest_rows(result: ProbeResult, validation: CrossValidation, *, right: bool) -> list[ExampleRow]:
    """List the held-out rows of each label that the probe got right, or wrong, by the widest margin."""
    sureness = validation.towards_truth(result.margins if right else -result.margins)
    ranked = [validation.rows[index] for index in np.argsort(-sureness, kind="stable") if sureness[index] > 0]
    by_label = ([row for row in ranked if row.label == label][:MAX_ROWS] for label in LABELS)
    return [
        ExampleRow(id=row.id, label=row.label, text=_excerpt(row, result.probe.part))
        for rows in by_label
        for row in rows
    ]


def _excerpt(row: Traits, part: Part) -> str:
    if part == "image_file" and row.image_file:
        return "{width} x {height}, {bytes:,} bytes".format_map(row.image_file)
    return " | ".join(row.texts(part))[:_EXCERPT]


def _describe(feature: TellingFeature) -> str:
    if feature.measure == "share":
        return f'"{feature.name}" {feature.real:.1%} / {feature.fake:.1%}'
    return f"mean {feature.name} {feature.real:,.2f} / {feature.fake:,.2f}"
