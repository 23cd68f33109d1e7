"""What to do about a probe that is not at chance."""

import shlex

from driftbench_core.data.dataset import Dataset

from ..scoring.intervals import Figure
from .cross_validation import CHANCE, TOLERANCE
from .traits import Part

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


def remedy(part: Part, accuracy: Figure, setting: str, dataset: Dataset) -> str:
    if accuracy.value < CHANCE:
        return _BELOW_CHANCE
    if part in ("sites", "dates"):  # `build filtered` does not read them
        return f"{_AT_THE_SOURCE[part]}; or leave the {part} out of the dataset."
    if accuracy.value <= CHANCE + TOLERANCE:
        return f"{_AT_THE_SOURCE[part]}. The signal is too slight for `build filtered` to spend rows on."
    if setting not in dataset.settings:  # only whole settings can be filtered
        return f"{_AT_THE_SOURCE[part]}."
    command = f"driftbench build filtered --dataset {shlex.quote(dataset.location)} --out DIR"
    return f"{_AT_THE_SOURCE[part]}; or remove the rows that give the label away: {command}"
