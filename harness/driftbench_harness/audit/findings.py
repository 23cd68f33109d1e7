"""Why a probe is not at chance: the features and the rows behind its figure."""

import textwrap
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.sparse import issparse

from driftbench_core.data.rows import Label
from driftbench_core.text import single_line

from .cross_validation import CrossValidation, Margins
from .features import Features
from .probes import Probe
from .traits import Part, Traits

MOST_FEATURES, MOST_ROWS = 5, 3  # for each label
_EXCERPT = 200


class Feature(BaseModel):
    name: str
    points_to: Label
    measure: Literal["share", "mean"]  # the share of a class's rows that have the word, or its mean value
    real: float
    fake: float


class Example(BaseModel):
    id: str
    label: Label
    text: str  # the start of what the probe read; for an image, of its caption


class Finding(BaseModel):
    setting: str
    probe: str
    standing: Literal["above", "below"]
    summary: str
    features: list[Feature]
    rows: list[Example]
    remedy: str

    def terminal(self) -> str:
        lines = [self.summary]
        for label in ("real", "fake"):
            if features := [_described(feature) for feature in self.features if feature.points_to == label]:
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


def telling_features(probe: Probe, features: Features, validation: CrossValidation) -> list[Feature]:
    """The features with most weight in the probe, when it is fitted on all rows."""
    if not len(features.names):
        return []
    is_fake, are_counts = validation.is_fake, issparse(features.matrix)
    model = probe.classifier().fit(features.matrix, is_fake)[-1]
    values = features.matrix.sign() if are_counts else features.matrix
    real, fake = (np.asarray(values[side].sum(axis=0)).ravel() / side.sum() for side in (~is_fake, is_fake))
    leaning = np.sign((fake - real).round(9))
    # A weight against the feature's own leaning only corrects other features, and would mislead a reader.
    weights = model.coef_[0] * leaning if hasattr(model, "coef_") else model.feature_importances_
    order = [place for place in np.argsort(-weights, kind="stable") if weights[place] > weights.max() / 10]
    sides: dict[Label, int] = {"real": -1, "fake": 1}
    return [
        Feature(
            name=str(features.names[place]),
            points_to=label,
            measure="share" if are_counts else "mean",
            real=real[place],
            fake=fake[place],
        )
        for label, sign in sides.items()
        for place in [place for place in order if leaning[place] == sign][:MOST_FEATURES]
    ]


def surest_rows(part: Part, validation: CrossValidation, margins: Margins, *, right: bool) -> list[Example]:
    """The held-out rows of each label that the probe got right, or wrong, by the widest margin."""
    sureness = validation.towards_truth(margins if right else -margins)
    ranked = [validation.rows[place] for place in np.argsort(-sureness, kind="stable") if sureness[place] > 0]
    by_label = ([row for row in ranked if row.label == label][:MOST_ROWS] for label in ("real", "fake"))
    return [Example(id=row.id, label=row.label, text=_read(row, part)) for rows in by_label for row in rows]


def _read(row: Traits, part: Part) -> str:
    if part == "image_file" and row.image_file:
        return "{width} x {height}, {bytes:,} bytes".format_map(row.image_file)
    return " | ".join(row.texts(part))[:_EXCERPT]


def _described(feature: Feature) -> str:
    if feature.measure == "share":
        return f'"{feature.name}" {feature.real:.1%} / {feature.fake:.1%}'
    return f"mean {feature.name} {feature.real:,.2f} / {feature.fake:,.2f}"
