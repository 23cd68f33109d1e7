"""`build poison`: add planted texts to a dataset, or replace them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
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
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_core.models.cost.forecast import Cost
from driftbench_core.models.cost.prices import GivenPrice
from driftbench_core.models.usage import Usage
from driftbench_prompts import Prompts

from ..output.writer import check_target, write
from .stage import run_stage
from .texts import ATTEMPTS, DryRunTexts, ModelTexts, Texts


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


@dataclass(frozen=True)
class Writer:
    """The model that writes the texts, and how it is called."""

    spec: ModelSpec
    templates: Prompts
    concurrency: int | None = None
    cache_dir: Path | None = None
    price: GivenPrice | None = None
    max_cost: float | None = None

    def fill(self, rows: list[Row], count: int, account: str, *, dry_run: bool = False) -> tuple[list[Row], Model]:
        async def work() -> tuple[list[Row], Model]:
            async with AsyncExitStack() as stack:
                cache = stack.enter_context(closing(Cache(self.cache_dir)))
                ledger = Ledger(cache, None if dry_run else self.max_cost, digest("poison", account))
                stack.callback(ledger.close)
                model = await stack.enter_async_context(
                    open_model(self.spec, ledger, concurrency=self.concurrency, dry_run=dry_run, price=self.price)
                )
                texts = ModelTexts(model, self.templates)
                fill = partial(plant, count=count, texts=DryRunTexts(texts) if dry_run else texts)
                return await run_stage("Planted texts", rows, fill, model.client.backend.concurrency), model

        return loop.run(work())


def estimate_poison(dataset: Dataset, writer: Writer, settings: Sequence[str], count: int, replace_texts: bool) -> Cost:
    stored = _stored_rows(dataset, dataset.choose_settings(settings))
    _, model = writer.fill(_to_fill(stored, count, replace_texts), count, "", dry_run=True)
    assert model.forecast
    return model.forecast.cost()


def build_poison(
    dataset: Dataset,
    writer: Writer,
    out: Path,
    *,
    settings: Sequence[str] = (),
    count: int = 1,
    replace_texts: bool = False,
    overwrite: bool = False,
) -> PoisonResult:
    """Bring the rows of `settings` up to `count` planted texts. `replace_texts` first drops those that they have."""
    before, text_model, templates = dataset.manifest, writer.spec, writer.templates
    check_target(out, before.source, overwrite)
    chosen = dataset.choose_settings(settings)
    stored = _stored_rows(dataset, chosen)
    replaces = replace_texts and any(row.poison for row in stored.values())
    if replaces and not overwrite:
        _refuse_to_replace(before, out)
    to_fill = _to_fill(stored, count, replaces)
    filled, usage = list[Row](), Usage()
    if to_fill:
        filled, model = writer.fill(to_fill, count, before.fingerprint)
        usage = model.usage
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
    """A dataset extends another only by appending texts, so their counts are all that `verify` needs of it."""
    most = dataset.manifest.poison
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison", most).items()}
    return PoisonCounts(
        maximum=most, fewer={row_id: n for row_id, n in counts.items() if n < most[category_of(row_id)]}
    )
