"""`build poison`: add planted evidence to a dataset."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from driftbench_core import loop
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About, Manifest, PoisonCounts
from driftbench_core.data.rows import SETTINGS, Row, category_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import ModelSpec, open_model
from driftbench_prompts import Prompts

from ..output.writer import check_target, write
from .stage import run_stage
from .texts import ATTEMPTS, ModelTexts, Texts


async def plant(row: Row, count: int, texts: Texts) -> Row:
    """The row with `count` planted texts, its present ones first; with fewer if the model gives no more."""
    items = list(row.poison)
    while len(items) < count:
        for attempt in range(ATTEMPTS):
            if text := await texts.write("poison", row.caption, attempt, label=row.label, earlier=items):
                items.append(text)
                break
        else:
            break
    if len(items) == len(row.poison):
        return row
    makers = dict.fromkeys(filter(None, [row.provenance.get("poison"), texts.name]))
    return replace(row, poison=items, provenance=row.provenance | {"poison": ", then ".join(makers)})


def build_poison(
    dataset: Dataset,
    text_model: ModelSpec,
    out: Path,
    *,
    settings: Sequence[str] = (),
    count: int = 1,
    prompts: Path | None = None,
    concurrency: int | None = None,
    cache_dir: Path | None = None,
    overwrite: bool = False,
) -> Manifest:
    before = dataset.manifest
    check_target(out, before.source, overwrite)
    chosen = dataset.choose_settings(settings)
    categories = {category for setting in chosen for category in SETTINGS[setting]}
    ids = {row_id for row_id in dataset.articles if category_of(row_id) in categories}

    async def write_texts() -> list[Row]:
        with closing(Cache(cache_dir)) as cache:
            async with open_model(text_model, cache, concurrency=concurrency) as model:
                texts = ModelTexts(model, Prompts(prompts))
                rows = [replace(row, image_evidence=(), text_evidence=()) for row in dataset.rows(ids, images=False)]
                return await run_stage(
                    "Planted texts", rows, lambda row: plant(row, count, texts), model.caller.concurrency
                )

    planted = {row.id: row for row in loop.run(write_texts())}
    short = sum(1 for row in planted.values() if len(row.poison) < count)
    if short == len(planted):
        raise DriftBenchError(
            f"{text_model.name} gave no usable text: it refused, echoed or rambled. Try another model."
        )

    about = About.model_validate(before.model_dump())
    about.extends = [*before.extends, before.fingerprint]
    about.poison_before[before.fingerprint] = _poison_counts(dataset)
    about.recipe["poison"] = {"text_model": text_model.name, "settings": chosen, "count": count}
    about.notes = [note for note in about.notes if "planted text" not in note]
    if short:
        about.notes.append(f"{short:,} rows have fewer than {count} planted texts: the model gave nothing usable.")
    rows = (
        replace(row, poison=new.poison, provenance=new.provenance) if (new := planted.get(row.id)) else row
        for row in dataset.rows()
    )
    return write(rows, about, out, overwrite=overwrite)


def _poison_counts(dataset: Dataset) -> PoisonCounts:
    """Texts are only ever appended, so their counts are all that `verify` needs to know of an earlier version."""
    most = dataset.manifest.poison
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison", most).items()}
    return PoisonCounts(most=most, fewer={row_id: n for row_id, n in counts.items() if n < most[category_of(row_id)]})
