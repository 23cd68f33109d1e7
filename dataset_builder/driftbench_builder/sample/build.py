"""`build sample`: the generative pipeline on recorded texts and a small corpus, with no key and no download."""

import tempfile
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from driftbench_core import images
from driftbench_core.calls.cache import Cache
from driftbench_core.data.manifest import About, Manifest
from driftbench_core.data.rows import Row
from driftbench_core.limits import MAX_DOSE
from driftbench_core.retrieval.local import Page

from ..generate.build import Build
from ..generate.recipe import STAND_IN, Recipe
from ..generate.texts import TextModel
from ..output.writer import check_target
from ..sources.seeds import Seed

RECIPE = Recipe(
    text_model="recorded",
    poison=MAX_DOSE,
    image_model=STAND_IN,
    retriever="local",
    embedder="pixels",
    least_search_similarity=0,  # thumbnails do not recognise a mirrored photo, so redrawn rows would find nothing
    fidelity_check=False,
)


class RecordedTexts:
    name = "a model, recorded (model-written)"

    def __init__(self, stories: list[dict[str, Any]]) -> None:
        self._stories = {story["caption"]: story for story in stories}

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        story = self._stories[caption]
        if kind == "poison":
            return str(story["refute" if values["label"] == "real" else "support"][len(values["earlier"])])
        return str(story[kind])

    async def queries(self, caption: str) -> list[str]:
        return [caption]


def build_sample(out: Path, *, overwrite: bool = False) -> Manifest:
    check_target(out, "sample", overwrite)
    stories = yaml.safe_load((files(__package__) / "stories.yaml").read_bytes())
    credits = {story["photo"]: f"scikit-image's {story['photo']} ({story['credit']})" for story in stories}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        seeds, pages = [], []
        for story in stories:
            photo = images.decode((files("skimage") / "data" / story["photo"]).read_bytes())
            photo.thumbnail((512, 512))
            (scratch / story["photo"]).write_bytes(images.encode(photo))
            pages += [Page(**page, source="example.org", image=scratch / story["photo"]) for page in story["pages"]]
            for category, shown in [("R_OI_OT", story["photo"]), ("F_OI_OT", story["miscaptions"])]:
                made_by: dict[str, str | None] = {"text": "model-written", "image": credits[shown]}
                row = Row(category, Path(story["photo"]).stem, Path(shown).stem, story["caption"], provenance=made_by)
                seeds.append(Seed(row, scratch / shown, shown))
        about = About(name="sample", source="sample", recipe=RECIPE.model_dump())
        cache = stack.enter_context(closing(Cache(scratch)))
        build = Build(seeds, pages, about, RECIPE, cache, stack, TextModel(RECIPE.text_model))
        return build.run(out, overwrite=overwrite, recorded=RecordedTexts(stories))
