"""`build sample`: all eight categories, with no key and no download."""

from importlib.resources import files
from pathlib import Path

import yaml

from driftbench_core import images
from driftbench_core.manifest import About, Manifest
from driftbench_core.rows import CATEGORIES, Row

from .. import stand_in
from ..writer import write


def build_sample(out: Path, *, overwrite: bool = False) -> Manifest:
    stories = {story["photo"]: story for story in yaml.safe_load((files(__name__) / "stories.yaml").read_bytes())}
    rows = []
    for number, story in enumerate(stories.values()):
        for category in CATEGORIES:
            label, image_kind, text_kind = category.split("_")
            shown = story if label == "R" else stories[story["miscaptions"]]
            photo = images.decode((files("skimage") / "data" / shown["photo"]).read_bytes())
            photo.thumbnail((512, 512))
            if image_kind != "OI":
                photo = stand_in.vary(photo, number) if image_kind == "DI" else stand_in.invent(photo.size, number)
            pages = shown["pages"][: {"OI": 3, "DI": 1, "FI": 0}[image_kind]]
            rows.append(
                Row(
                    category,
                    Path(story["photo"]).stem,
                    Path(shown["photo"]).stem,
                    story[{"OT": "caption", "DT": "paraphrase", "FT": "fabrication"}[text_kind]],
                    images.encode(photo),
                    [{"title": page["title"], "source": None, "url": None} for page in pages],
                    [{"query": None, "url": None, **page} for page in story["pages"]],  # type: ignore[typeddict-item]
                    story["refute" if label == "R" else "support"] if text_kind == "OT" else (),
                    {"text": "model-written", "image": shown["credit"] if image_kind == "OI" else "stand-in"},
                )
            )
    return write(sorted(rows, key=lambda row: row.key), About(name="sample", source="sample"), out, overwrite=overwrite)
