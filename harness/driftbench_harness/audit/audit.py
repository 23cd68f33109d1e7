"""How far a dataset can be solved blind, by classifiers that never see the picture."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from driftbench_core import __version__, images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, SETTINGS, Row
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text
from driftbench_core.retrieval.sites import is_fact_check

from ..contracts.post import post_of
from ..report.sections.common import words
from ..report.table import Cell, Number, Table
from ..run.folder import claimed
from ..run.results import RESULTS, RUNS_FOLDER, DatasetInfo
from ..scoring.folds import FOLDS, Fold, folds
from ..scoring.intervals import Clusters, Figure, mean

_WORD = re.compile(r"\w{3,}")
_FORMATS = ("JPEG", "PNG", "WEBP")


class Audit(BaseModel):
    """An audit's results.json, shaped like a run's."""

    format_version: int = 1
    package_version: str = __version__
    run_id: str
    dataset: DatasetInfo
    shuffled_labels: bool
    results: dict[str, dict[str, dict[str, float]]]
    intervals: dict[str, dict[str, dict[str, tuple[float, float]]]]
    counts: dict[str, dict[str, dict[str, int]]]
    folder: Path = Field(exclude=True)

    def table(self) -> Table:
        found, intervals = self.results["audit"], self.intervals["audit"]

        def cell(name: str, metric: str) -> Cell:
            if metric in intervals[name]:
                return Number.percent(Figure(found[name][metric], *intervals[name][metric]))
            return Number(100 * found[name][metric]) if metric in found[name] else None

        metrics = dict.fromkeys([*PROBES, *(metric for figures in found.values() for metric in figures)])
        rows: list[list[Cell]] = [[words(metric), *(cell(name, metric) for name in found)] for metric in metrics]
        title = f"Audit of {self.dataset.name}" + (" with shuffled labels" if self.shuffled_labels else "")
        note = (
            f"The first {len(PROBES)} are balanced accuracies of blind classifiers, where chance is 50; a blank means "
            "no images or too few articles. The rest are percentages of rows."
        )
        return Table("audit", title, ["", *found], rows, "\n".join([note, *self.dataset.warnings]))


class Traits(NamedTuple):
    """What can be known of a row without looking at its picture. The first five are the probes' inputs."""

    caption_only: str
    evidence_only: str
    text_evidence_only: str
    overlap: list[float]
    image_file: list[float] | None
    id: str
    article: str
    label: str
    image: str | None
    fact_checked: bool


PROBES = Traits._fields[:5]


def audit(dataset: Dataset, folder: Path | None = None, *, shuffle_labels: bool = False) -> Audit:
    """With shuffled labels every probe should be at chance: that checks the audit itself."""
    run_id = digest("audit", dataset.manifest.fingerprint, shuffle_labels)[:16]
    folder = folder or RUNS_FOLDER / f"audit-{run_id[:8]}"
    with claimed(folder, run_id):
        by_category = defaultdict(list)
        for row in dataset.rows():
            by_category[row.category].append(_traits(row))
        groups = {name: by_category[real] + by_category[fake] for name, (real, fake) in _comparisons(dataset).items()}
        split = folds(dataset)
        probed = {name: _probe(rows, split, shuffle_labels) for name, rows in groups.items()}
        result = Audit(
            run_id=run_id,
            folder=folder,
            dataset=DatasetInfo.of(dataset),
            shuffled_labels=shuffle_labels,
            results={
                "audit": {name: {k: f.value for k, f in probed[name].items()} | _flaws(groups[name]) for name in groups}
            },
            intervals={"audit": {name: {k: f[1:] for k, f in found.items()} for name, found in probed.items()}},
            counts={"audit": {name: {"n": len(rows)} for name, rows in groups.items()}},
        )
        write_text(folder / RESULTS, result.model_dump_json(indent=2) + "\n")
    return result


def _comparisons(dataset: Dataset) -> dict[str, tuple[str, str]]:
    """The settings. Fake rows whose real side is missing are set against the last real category there is."""
    present = dataset.manifest.counts
    reals = [name for name in present if name.startswith("R")]
    found: dict[str, tuple[str, str]] = {}
    for setting, (real, fake) in SETTINGS.items():
        if fake in present and reals:
            found |= {setting: (real, fake)} if real in present else {f"{reals[-1]}_vs_{fake}": (reals[-1], fake)}
    if not found:
        raise DriftBenchError(f"An audit needs both real and fake rows, and {dataset.manifest.name} lacks one kind.")
    return found


def _traits(row: Row) -> Traits:
    post = post_of(row)
    channels = (post.image_evidence, post.text_evidence)
    file = None
    if row.image:
        with images.opened(row.image) as image:
            width, height = image.size
            file = [width, height, width / height, len(row.image), len(row.image) / (width * height)]
            file += [len(image.getbands()), "exif" in image.info, *(image.format == name for name in _FORMATS)]
    # The number of items is a word too: merely finding evidence can give the label away.
    titles, passages = (" ".join([f"found{len(items)}", *items]) for items in channels)
    return Traits(
        row.caption,
        titles,
        passages,
        [value for items in channels for value in _overlap(row.caption, items)],
        file,
        row.id,
        row.article_id,
        row.label,
        digest(row.image) if row.image else None,
        any(map(is_fact_check, [*row.image_evidence, *row.text_evidence])),
    )


def _overlap(caption: str, items: Sequence[str]) -> list[float]:
    """The share of the caption's words in the best item and in any item, and whether there are items at all."""
    own = set(_WORD.findall(caption.casefold())) - ENGLISH_STOP_WORDS
    shared = [own.intersection(_WORD.findall(item.casefold())) for item in items]
    return [len(found) / (len(own) or 1) for found in (max(shared, key=len, default=()), set().union(*shared))] + [
        bool(items)
    ]


def _probe(rows: Sequence[Traits], split: Sequence[Fold], shuffle_labels: bool) -> dict[str, Figure]:
    """Balanced accuracy, cross-validated. Nothing, if there are too few articles for that."""
    labels = np.array([row.label for row in rows])
    if shuffle_labels:
        np.random.RandomState(0).shuffle(labels)
    names, articles = np.unique([row.article for row in rows], return_inverse=True)
    if len(names) < FOLDS:
        return {}
    sides = ([np.flatnonzero([row.id in ids for row in rows]) for ids in (f.training, f.held_out)] for f in split)
    places = [(train, test) for train, test in sides if len(test)]
    if any(len(set(labels[train])) < 2 for train, _ in places):
        return {}
    figures = {}
    for probe in PROBES:
        inputs = [getattr(row, probe) for row in rows]
        if None not in inputs:
            right = cross_val_predict(_classifier(probe), inputs, labels, cv=places) == labels
            clusters = Clusters(list(articles), len(names))
            figures[probe] = mean([clusters.ratio(right & (labels == name), labels == name) for name in LABELS]).share()
    return figures


def _classifier(probe: str) -> Any:
    if probe == "image_file":
        return RandomForestClassifier(50, min_samples_leaf=3, class_weight="balanced", random_state=0)
    # Punctuation counts as words: original NewsCLIPpings captions have none, and rewritten ones do.
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
    return make_pipeline(
        StandardScaler() if probe == "overlap" else words,
        LogisticRegression(class_weight="balanced", solver="liblinear"),
    )


def _flaws(rows: Sequence[Traits]) -> dict[str, float]:
    """Shares of rows. A caption or image that a real and a fake row share by design is no duplicate."""

    def repeated(keys: list[Any]) -> float:
        return sum(count - 1 for count in Counter(keys).values()) / len(rows)

    found = {
        "duplicate_posts": repeated([(row.caption_only, row.image) for row in rows if row.image]),
        "duplicate_captions": repeated([(row.label, row.caption_only) for row in rows]),
        "duplicate_images": repeated([(row.label, row.image) for row in rows if row.image]),
    }
    for label in LABELS:
        found[f"{label}_fact_checks"] = float(np.mean([row.fact_checked for row in rows if row.label == label]))
    return found
