"""One page of the posts on which any two chosen systems disagree."""

import base64
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import label_of
from driftbench_core.files import digest
from driftbench_core.pages import render_page

from ..publish.submission import Submission
from ..report.sides import Key, sides
from ..run.results import SAMPLES
from ..run.samples_file import read_samples
from .comparison import Comparison

MOST_IN_FULL = 300  # with the image, the evidence and the explanations; all others have their caption
_LETTERS = {"real": "r", "fake": "f", None: "n"}  # "n" is no label, and "-" no answer
_EXPLANATION_CHARS = 1500


def disagreements_page(comparison: Comparison, dataset: Dataset | None) -> str:
    said = [side.predictions for side in comparison.sides]
    letters = {
        key: "".join(_LETTERS[one[key]] if key in one else "-" for one in said) for key in set[Key]().union(*said)
    }
    keys = sorted((key for key, found in letters.items() if len(set(found) - {"-"}) > 1), key=digest)
    captions = _captions(comparison, keys, dataset) if dataset else {}
    in_full = list(islice(_evenly(comparison, keys, letters), MOST_IN_FULL))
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
        most_in_full=MOST_IN_FULL,
        data={"posts": posts, "images": images},
    )


def _evenly(comparison: Comparison, keys: list[Key], letters: dict[Key, str]) -> Iterator[Key]:
    """Every pair of systems takes its turn."""

    def between(one: int, other: int) -> Iterator[Key]:
        return (key for key in keys if len({letters[key][one], letters[key][other]} - {"-"}) == 2)

    seen: set[Key] = set()
    for key in chain.from_iterable(zip_longest(*(between(*pair) for pair in comparison.pairings))):
        if key and key not in seen:
            seen.add(key)
            yield key


def _captions(comparison: Comparison, keys: list[Key], dataset: Dataset) -> dict[Key, str]:
    stored, wanted, found = dataset.column("caption"), set(keys), {}
    for run in comparison.runs:
        if wanted and not isinstance(run, Submission):
            for sample in read_samples(run.folder / SAMPLES):
                if (key := sample.outcome.key) in wanted:
                    wanted.remove(key)
                    change = (sample.changes or {}).get("caption", {})
                    found[key] = change.get("text", stored[change.get("row", key[0])])
    return found


def _details(comparison: Comparison, keys: list[Key], dataset: Dataset) -> tuple[dict[Key, Any], list[str]]:
    """For each post, what each system saw and said. An adaptive attack shows each another post."""
    places = [place for place, run in enumerate(comparison.runs) if not isinstance(run, Submission)]
    details: dict[Key, dict[int, Any]] = {}
    images: dict[bytes, int] = {}
    found = sides([comparison.runs[place] for place in places], set(keys), dataset)
    for place, by_key in zip(places, found, strict=True):
        for key, side in by_key.items():
            details.setdefault(key, {})[place] = {
                "image": images.setdefault(side.post.image, len(images)) if side.post.image else None,
                "explanation": side.sample.explanation[:_EXPLANATION_CHARS],
                "titles": [[item.evidence, item.is_planted, item.removed_by] for item in side.titles],
                "passages": [[item.evidence[:400], item.is_planted, item.removed_by] for item in side.passages],
            }
    return details, [base64.b64encode(image).decode() for image in images]
