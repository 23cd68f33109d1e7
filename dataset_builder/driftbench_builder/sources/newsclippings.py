"""Seeds from NewsCLIPpings, whose ids point into VisualNews."""

import json
from pathlib import Path
from typing import Any

from driftbench_core.data.rows import ORIGINALS, Row
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest
from driftbench_core.inputs.records import image_path, report

from .seeds import Seed, checked_caption

DEFAULT_COUNT = 2000


def read_newsclippings(root: Path, *, subset: str, split: str, seed: int, count: int | None) -> list[Seed]:
    """Read a seeded sample of captions, each with its own image and with one that is out of context."""
    annotations = _find(root, f"{subset}/{split}.json", "NewsCLIPpings")
    index = _find(root, "origin/data.json", "VisualNews")
    images: dict[str, dict[bool, str]] = {}
    try:
        for item in json.loads(annotations.read_bytes())["annotations"]:
            images.setdefault(str(item["id"]), {}).setdefault(bool(item["falsified"]), str(item["image_id"]))
    except (ValueError, LookupError, TypeError) as error:
        raise DriftBenchError(f"{annotations} is not a NewsCLIPpings file: {explain(error)}.") from None
    twins = [article for article, pair in images.items() if len(pair) == 2]
    chosen = sorted(twins, key=lambda article: digest(seed, article))[: count or DEFAULT_COUNT]
    news = _visual_news(index, {*chosen, *(image for article in chosen for image in images[article].values())})

    made_by: dict[str, str | None] = {"text": "NewsCLIPpings", "image": "VisualNews"}
    seeds, problems = [], []
    for article in chosen:
        for falsified, image in images[article].items():
            try:
                caption = checked_caption(news[article]["caption"])
                path = image_path(index, news[image]["image_path"], confined=True)
                row = Row(ORIGINALS["fake" if falsified else "real"], article, image, caption, provenance=made_by)
                seeds.append(Seed(row, path, str(path)))
            except KeyError as error:
                problems.append(f"article {article}: VisualNews has no {error.args[0]}")
            except ValueError as error:
                problems.append(f"article {article}: {error}")
    report(annotations, problems)
    return seeds


def _find(root: Path, name: str, owner: str) -> Path:
    """Find a file at most three folders down. A full walk would list VisualNews's million files."""
    match = next((path for depth in range(4) for path in sorted(root.glob("*/" * depth + name))), None)
    if match is None:
        raise DriftBenchError(f"{root} does not hold {owner}: no {name} within three folders of it.")
    return match


def _visual_news(index: Path, wanted: set[str]) -> dict[str, dict[str, Any]]:
    try:
        items = json.loads(index.read_bytes(), object_hook=lambda item: item if str(item.get("id")) in wanted else None)
        return {str(item["id"]): item for item in items if item}
    except (ValueError, TypeError) as error:
        raise DriftBenchError(f"{index} is not VisualNews's data.json: {explain(error)}.") from None
