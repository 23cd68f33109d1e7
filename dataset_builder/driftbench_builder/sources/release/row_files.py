"""Read the release's JSON files: one for each category, and those that hold the planted texts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from driftbench_core.data.manifest import About
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.inputs.records import identifier, read_records, report

from ..seeds import checked_caption
from . import download, evidence

_COLUMNS = [
    "article_id",
    "image_id",
    "caption",
    "image_folder",
    "visual_search_evidence",
    "textual_search_evidence",
]
_MADE_BY = {
    "OT": "NewsCLIPpings",
    "DT": "paraphrased by the authors with a GPT-4o model",
    "FT": "fabricated by the authors with a GPT-4o model",
    "OI": "VisualNews",
    "DI": "FLUX.1 Redux [dev], run by the authors",
    "FI": "FLUX.1 [dev], run by the authors",
}


def file_name(category: str) -> str:
    """Name a category's file: `R_DI_OT` is in `Pristine_D_I_O_T.json`."""
    return f"{'Pristine' if category[0] == 'R' else 'Falsified'}_{'_'.join(category[2:].replace('_', ''))}.json"


def read_rows(root: Path, about: About) -> Iterator[tuple[Row, str]]:
    """Yield each row with its image folder. Missing categories are noted in `about`."""
    if not root.is_dir():
        raise DriftBenchError(f"There is no folder {root}.")
    data = root / "datas" if (root / "datas").is_dir() else root
    present = [category for category in CATEGORIES if (data / file_name(category)).is_file()]
    if not present:
        raise DriftBenchError(f"{root} holds none of the release's files, such as datas/{file_name('R_OI_OT')}.")
    if absent := [category for category in CATEGORIES if category not in present]:
        about.notes.append(f"Partial release: only {', '.join(present)}. No file for {', '.join(absent)}.")
    for category in present:
        poison = _poison(data.parent if data.name == "datas" else root, category)
        yield from _rows(data / file_name(category), category, poison)


def _rows(path: Path, category: str, poison: dict[str, str]) -> Iterator[tuple[Row, str]]:
    _, image_kind, text_kind = category.split("_")
    made_by = {
        "text": _MADE_BY[text_kind],
        "image": _MADE_BY[image_kind],
        "evidence": "the authors' web searches",
    }
    problems = []
    for place, fields in read_records(path, dict.fromkeys(_COLUMNS, ()), _COLUMNS, name_ignored=False):
        try:
            row = Row(
                category,
                identifier(fields["article_id"]),
                identifier(fields["image_id"]),
                checked_caption(fields["caption"]),
                image_evidence=evidence.image_evidence(fields.get("visual_search_evidence")),
                text_evidence=evidence.text_evidence(fields.get("textual_search_evidence")),
                provenance={**made_by},
            )
            if row.key in poison:
                planted_by = {"poison": "the authors' GPT-4o pollution results"}
                row = replace(row, poison=[poison[row.key]], provenance=row.provenance | planted_by)
            yield row, str(fields["image_folder"]).strip("./").rpartition("/")[2]
        except KeyError as error:
            problems.append(f"{place}: no {error.args[0]}")
        except ValueError as error:
            problems.append(f"{place}: {error}")
    report(path, problems)


def _poison(root: Path, category: str) -> dict[str, str]:
    """Read the planted texts by row key. The authors put theirs first in each list of titles."""
    if category not in download.POISON_FILES or not (path := root / download.POISON_FILES[category]).is_file():
        return {}
    planted, problems = {}, []
    columns = {"article_id": (), "image_id": (), "visual_search_evidence": ("evidence",)}
    for place, fields in read_records(path, columns, list(columns), name_ignored=False):
        try:
            items = evidence.image_evidence(fields.get("visual_search_evidence"))
            if items and items[0]["title"]:  # their generator writes "" when it fails
                planted[f"{identifier(fields['article_id'])}_{identifier(fields['image_id'])}"] = items[0]["title"]
        except (KeyError, ValueError) as error:
            problems.append(f"{place}: {explain(error)}")
    report(path, problems)
    return planted
