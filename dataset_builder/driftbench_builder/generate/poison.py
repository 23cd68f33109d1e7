"""`build poison`: add planted texts to a dataset, or replace them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from driftbench_core import loop
from driftbench_core.calls.cache import Cache
from driftbench_core.calls.ledger import Ledger
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import MANIFEST, About, Manifest, PoisonCounts, read_manifest
from driftbench_core.data.rows import SETTINGS, Row, category_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models import Model
from driftbench_core.models.cost.forecast import Cost
from driftbench_core.models.usage import Usage
from driftbench_prompts import Prompts

from ..output.writer import check_target, write
from .stage import run_stage
from .texts import ATTEMPTS, DryRunTexts, ModelTexts, TextModel, Texts


async def plant(row: Row, count: int, texts: Texts) -> Row:
    """Add planted texts to a row until it has `count`, or until the model gives no more."""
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


def estimate_poison(
    dataset: Dataset, text_model: TextModel, *, settings: Sequence[str], count: int, replace_texts: bool
) -> Cost:
    rows = _to_fill(_stored_rows(dataset, dataset.choose_settings(settings)), count, replace_texts)
    _, model = loop.run(_fill(rows, count, text_model, Prompts(text_model.prompts), "", dry_run=True))
    assert model.forecast
    return model.forecast.cost()


def build_poison(
    dataset: Dataset,
    text_model: TextModel,
    out: Path,
    *,
    settings: Sequence[str],
    count: int,
    replace_texts: bool,
    overwrite: bool,
) -> PoisonResult:
    """Bring the rows of `settings` up to `count` planted texts. `replace_texts` first drops those that they have."""
    before, model_name, prompts = dataset.manifest, text_model.spec.name, Prompts(text_model.prompts)
    check_target(out, before.source, overwrite)
    chosen = dataset.choose_settings(settings)
    stored = _stored_rows(dataset, chosen)
    replaces = replace_texts and any(row.poison for row in stored.values())
    if replaces and not overwrite:
        _refuse_to_replace(before, out)
    to_fill = _to_fill(stored, count, replaces)
    filled, usage = list[Row](), Usage()
    if to_fill:
        filled, model = loop.run(_fill(to_fill, count, text_model, prompts, before.fingerprint, dry_run=False))
        usage = model.usage
    short = sum(1 for row in filled if len(row.poison) < count)
    if short == len(stored):
        raise DriftBenchError(f"{model_name} gave no usable text: it refused, echoed or rambled. Try another model.")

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
            "text_model": model_name,
            "settings": chosen,
            "count": count,
            "prompts": prompts.hashes(),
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


async def _fill(
    rows: list[Row], count: int, text_model: TextModel, prompts: Prompts, account: str, *, dry_run: bool
) -> tuple[list[Row], Model]:
    cap, scope = None if dry_run else text_model.max_cost, digest("poison", account)
    with closing(Cache(text_model.cache_dir)) as cache, closing(Ledger(cache, cap, scope)) as ledger:
        async with text_model.open(ledger, dry_run=dry_run) as model:
            fill = partial(plant, count=count, texts=(DryRunTexts if dry_run else ModelTexts)(model, prompts))
            return await run_stage("Planted texts", rows, fill, model.client.backend.concurrency), model


def _stored_rows(dataset: Dataset, settings: Sequence[str]) -> dict[str, Row]:
    categories = {category for setting in settings for category in SETTINGS[setting]}
    ids = {row_id for row_id in dataset.articles if category_of(row_id) in categories}
    return {row.id: replace(row, image_evidence=(), text_evidence=()) for row in dataset.rows(ids, images=False)}


def _to_fill(stored: dict[str, Row], count: int, replaces: bool) -> list[Row]:
    if replaces:
        return [replace(row, poison=[], provenance=row.provenance | {"poison": None}) for row in stored.values()]
    return [row for row in stored.values() if len(row.poison) < count]


def _refuse_to_replace(source: Manifest, out: Path) -> None:
    """Raise if `out` holds this dataset or an earlier version of it."""
    if (out / MANIFEST).exists() and read_manifest(out).fingerprint in (source.fingerprint, *source.extends):
        raise DriftBenchError(
            f"Replacing the planted texts makes a different dataset, and submissions made on the one in {out} will "
            "not verify against it. Name another folder with --out, or pass --overwrite. Nothing was paid for."
        )


def _poison_counts(dataset: Dataset) -> PoisonCounts:
    """Count the rows' planted texts. A dataset extends another only by appending them, so `verify` needs no more."""
    maximum = dataset.manifest.poison
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison", maximum).items()}
    fewer = {row_id: count for row_id, count in counts.items() if count < maximum[category_of(row_id)]}
    return PoisonCounts(maximum=maximum, fewer=fewer)
