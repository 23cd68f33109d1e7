"""`build poison`: add planted texts to a dataset, or replace them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from driftbench_core import loop
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import MANIFEST, About, Manifest, PoisonCounts, read_manifest
from driftbench_core.data.rows import SETTINGS, Row, category_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import ModelSpec, open_model
from driftbench_core.models.usage import Usage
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


@dataclass(frozen=True)
class PoisonResult:
    manifest: Manifest | None  # None if nothing was written
    changed_rows: int
    full_rows: int  # these had enough texts already, so the model was not asked for them
    short_rows: int  # the model gave too few usable texts for these
    is_replaced: bool
    usage: Usage


def build_poison(
    dataset: Dataset,
    text_model: ModelSpec,
    out: Path,
    *,
    settings: Sequence[str] = (),
    count: int = 1,
    replace_texts: bool = False,
    prompts: Path | None = None,
    concurrency: int | None = None,
    cache_dir: Path | None = None,
    overwrite: bool = False,
) -> PoisonResult:
    """Bring the rows of `settings` up to `count` planted texts. `replace_texts` first drops those that they have."""
    before = dataset.manifest
    check_target(out, before.source, overwrite)
    templates = Prompts(prompts)
    chosen = dataset.choose_settings(settings)
    categories = {category for setting in chosen for category in SETTINGS[setting]}
    ids = {row_id for row_id in dataset.articles if category_of(row_id) in categories}
    stored = {row.id: replace(row, image_evidence=(), text_evidence=()) for row in dataset.rows(ids, images=False)}
    replaces = replace_texts and any(row.poison for row in stored.values())
    if replaces:
        if not overwrite:
            _refuse_to_replace(before, out)
        to_fill = [replace(row, poison=[], provenance=row.provenance | {"poison": None}) for row in stored.values()]
    else:
        to_fill = [row for row in stored.values() if len(row.poison) < count]

    async def write_texts() -> tuple[list[Row], Usage]:
        with closing(Cache(cache_dir)) as cache:
            async with open_model(text_model, cache, concurrency=concurrency) as model:
                fill = partial(plant, count=count, texts=ModelTexts(model, templates))
                return await run_stage("Planted texts", to_fill, fill, model.caller.concurrency), model.usage

    filled, usage = loop.run(write_texts()) if to_fill else ([], Usage())
    short = sum(1 for row in filled if len(row.poison) < count)
    if short == len(stored):
        raise DriftBenchError(
            f"{text_model.name} gave no usable text: it refused, echoed or rambled. Try another model."
        )

    changed = {row.id: row for row in filled if row != stored[row.id]}
    about = About.model_validate(before.model_dump())
    if changed:
        if replaces:
            # Earlier runs saw texts that are gone, so their submissions must not verify against this dataset.
            about.extends, about.poison_before = [], {}
        else:
            about.extends.append(before.fingerprint)
            about.poison_before[before.fingerprint] = _poison_counts(dataset)
        about.recipe["poison"] = {
            "text_model": text_model.name,
            "settings": chosen,
            "count": count,
            "prompts": templates.hashes(),
        }
        about.notes = [note for note in about.notes if "planted text" not in note]
        if short:
            about.notes.append(f"{short:,} rows have fewer than {count} planted texts: the model gave nothing usable.")
    manifest = None
    if changed or out.resolve() != dataset.folder.resolve():
        rows = (
            replace(row, poison=new.poison, provenance=new.provenance) if (new := changed.get(row.id)) else row
            for row in dataset.rows()
        )
        manifest = write(rows, about, out, overwrite=overwrite)
    return PoisonResult(manifest, len(changed), len(stored) - len(to_fill), short, replaces, usage)


def _refuse_to_replace(source: Manifest, out: Path) -> None:
    """Raise if `out` holds this dataset or an earlier version of it."""
    if (out / MANIFEST).exists() and read_manifest(out).fingerprint in (source.fingerprint, *source.extends):
        raise DriftBenchError(
            f"Replacing the planted texts makes a different dataset, and submissions made on the one in {out} will "
            "not verify against it. Name another folder with --out, or pass --overwrite. Nothing was paid for."
        )


def _poison_counts(dataset: Dataset) -> PoisonCounts:
    """A dataset extends another only by appending texts, so their counts are all that `verify` needs of it."""
    most = dataset.manifest.poison
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison", most).items()}
    return PoisonCounts(most=most, fewer={row_id: n for row_id, n in counts.items() if n < most[category_of(row_id)]})
