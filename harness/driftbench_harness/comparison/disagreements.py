"""One page of the posts on which any two chosen systems disagree."""

import base64
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import label_of
from driftbench_core.files import digest
from driftbench_core.pages import render_page

from ..publish.submission import Submission
from ..report.shown import Key, read_shown
from ..run.results import SAMPLES
from ..run.samples_file import read_samples
from .comparison import Comparison

MAX_IN_FULL = 300  # with the image, the evidence and the explanations; all others have their caption
_LETTERS = {"real": "r", "fake": "f", None: "n"}  # "n" is no label, and "-" no answer
_EXPLANATION_CHARS = 1500


def disagreements_page(comparison: Comparison, dataset: Dataset | None) -> str:
    by_run = [verdicts.predictions for verdicts in comparison.verdicts]
    letters = {
        key: "".join(_LETTERS[predictions[key]] if key in predictions else "-" for predictions in by_run)
        for key in set[Key]().union(*by_run)
    }
    keys = sorted((key for key, answers in letters.items() if len(set(answers) - {"-"}) > 1), key=digest)
    captions = _captions(comparison, keys, dataset) if dataset else {}
    in_full = _choose_evenly(comparison, keys, letters)
    details, images = _details(comparison, in_full, dataset) if dataset else ({}, [])
    posts = [
        [key[0], key[1], label_of(key[0]), letters[key], captions.get(key, ""), details.get(key)]
        for key in dict.fromkeys([*in_full, *keys])
    ]
    return render_page(
        __package__,
        "disagreements.html.jinja",
        dataset=comparison.dataset.name,
        systems=comparison.names,
        has_dataset=dataset is not None,
        max_in_full=MAX_IN_FULL,
        data={"posts": posts, "images": images},
    )


def _choose_evenly(comparison: Comparison, keys: list[Key], letters: dict[Key, str]) -> list[Key]:
    """Choose the posts to show in full, from each pair of systems in turn."""

    def between(first: int, second: int) -> Iterator[Key]:
        return (key for key in keys if len({letters[key][first], letters[key][second]} - {"-"}) == 2)

    chosen: dict[Key, None] = {}
    for key in filter(None, chain.from_iterable(zip_longest(*(between(*pair) for pair in comparison.pairings)))):
        chosen[key] = None
        if len(chosen) == MAX_IN_FULL:
            break
    return list(chosen)


def _captions(comparison: Comparison, keys: list[Key], dataset: Dataset) -> dict[Key, str]:
    stored, wanted, captions = dataset.column("caption"), set(keys), {}
    for run in comparison.runs:
        if wanted and not isinstance(run, Submission):
            for sample in read_samples(run.folder / SAMPLES):
                if (key := sample.scored.key) in wanted:
                    wanted.remove(key)
                    change = (sample.changes or {}).get("caption", {})
                    captions[key] = change.get("text", stored[change.get("row", key[0])])
    return captions


def _details(comparison: Comparison, keys: list[Key], dataset: Dataset) -> tuple[dict[Key, Any], list[str]]:
    """Collect what each system saw and said for each post. An adaptive attack shows each another post."""
    indices = [index for index, run in enumerate(comparison.runs) if not isinstance(run, Submission)]
    details: dict[Key, dict[int, Any]] = {}
    images: dict[bytes, int] = {}
    by_run = read_shown([comparison.runs[index] for index in indices], set(keys), dataset)
    for index, by_key in zip(indices, by_run, strict=True):
        for key, shown in by_key.items():
            details.setdefault(key, {})[index] = {
                "image": images.setdefault(shown.post.image, len(images)) if shown.post.image else None,
                "explanation": shown.sample.explanation[:_EXPLANATION_CHARS],
                "titles": [[item.evidence, item.is_planted, item.removed_by] for item in shown.titles],
                "passages": [[item.evidence[:400], item.is_planted, item.removed_by] for item in shown.passages],
            }
    return details, [base64.b64encode(image).decode() for image in images]
