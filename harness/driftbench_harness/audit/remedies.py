"""What to do about a probe that is not at chance."""

import shlex

from driftbench_core.data.dataset import Dataset

from .traits import Part

_EVIDENCE = "Search for both classes with one retriever at one time, and leave out fact checks"
_AT_THE_SOURCE: dict[Part, str] = {
    "caption": "Use each caption under both labels, as `eval --tasks robustness` does",
    "image_evidence": _EVIDENCE,
    "text_evidence": _EVIDENCE,
    "image_file": "Save the images of both classes at one size, format and quality",
    "image": "Take the images of both classes from one source, or use each image under both labels",
}
BELOW_CHANCE = (
    "Look for near-copies of these rows under the other label, and give them one article_id. If the dataset was "
    "filtered, too much was removed: filter its source with another --seed, or a higher --min-share."
)


def remedy(part: Part, setting: str, dataset: Dataset) -> str:
    if setting not in dataset.settings:  # only whole settings can be filtered
        return f"{_AT_THE_SOURCE[part]}."
    command = f"driftbench build filtered --dataset {shlex.quote(dataset.location)} --out DIR"
    return f"{_AT_THE_SOURCE[part]}; or remove the rows that give the label away: {command}"
