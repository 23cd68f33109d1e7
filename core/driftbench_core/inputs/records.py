"""Read tables as people, spreadsheets and data frames save them."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import DriftBenchError, join_truncated
from ..limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from ..terminal import warn
from ..text import plural, replace_surrogates, single_line
from .binary_formats import binary_records, is_binary_table, is_parquet
from .columns import Columns, Record
from .decoding import decode
from .literals import GAPS
from .text_formats import csv_records, json_records, without_fence
from .toml_strings import check_strings

_ROW_DETAILS = re.compile(r"'[^']*'|\S*[\d/]\S*|\S+\.\w+")  # of one row: quotes, numbers and file names
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+[1-9]\d")  # how Excel and Python print a long number as a float


class MissingImage(ValueError):
    """A row names no image file, or a file that is not there."""


def read_text(path: Path, encoding: str | None = None) -> str:
    _check_file(path)
    return decode(path, path.read_bytes(), encoding)


def read_records(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    *,
    verbatim: Collection[str] = (),
    name_ignored: bool = True,
    renamed: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[Record]:
    """The rows, without their empty cells. `columns` gives each wanted column its other spellings.

    In a format that has no null, a word such as NA is an empty cell too, except in a required or `verbatim`
    column. Both readings are reported, since the user may have meant the other.

    `renamed` and `encoding` are --columns and --encoding. They are None where the command lacks the flag.
    """
    wanted = Columns(path, columns, required, renamed)
    rows, has_null = _open(path, wanted, encoding)
    records: list[Record] = []
    problems = []
    present: set[str] = set()
    gap_words: dict[str, list[str]] = {}
    for place, cells in rows:
        if len(records) == MAX_TABLE_ROWS:
            raise DriftBenchError(f"{path} is over the limit of {MAX_TABLE_ROWS:,} rows.")
        present.update(cells)
        if absent := [name for name in required if name not in cells]:
            problems.append(f"{place}: no {' and no '.join(absent)}")
        fields = {}
        for name, cell in cells.items():
            value = cell.strip() if isinstance(cell, str) else cell
            if not has_null and value in GAPS:
                is_text = name in required or name in verbatim
                reading = f"the {name} '{value}' is read as {'text' if is_text else 'an empty cell'}"
                gap_words.setdefault(reading, []).append(place)
                if not is_text:
                    continue
            if value not in (None, ""):
                fields[name] = value
        records.append(Record(place, fields))
    if not records:
        raise DriftBenchError(f"{path} has no rows.")
    if lacking := [name for name in (*required, *(renamed or ())) if name not in present]:
        raise wanted.missing_error(lacking)
    if name_ignored and wanted.ignored:
        ignored = join_truncated((single_line(name)[:40] for name in wanted.ignored), 20)
        remedy = "" if renamed is None else " To read one, pass --columns, as in --columns image_evidence=NAME."
        warn(f"{path}: these columns are ignored: {ignored}. Those read are {', '.join(columns)}.{remedy}")
    for reading, places in gap_words.items():
        warn(f"{path}: {reading} ({join_truncated(places, 3)}).")
    report(path, problems)
    return records


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise DriftBenchError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DriftBenchError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes.")


def _open(path: Path, columns: Columns, encoding: str | None) -> tuple[Iterator[Record], bool]:
    """The rows, and whether their format has a null of its own."""
    _check_file(path)
    if is_binary_table(path):
        return binary_records(path, columns), is_parquet(path)
    text, suffix = without_fence(read_text(path, encoding)), path.suffix.lower()
    opens_like_json = text.lstrip().startswith(("[", "{")) and suffix not in (".csv", ".tsv")
    if opens_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return json_records(path, text, columns), True
    return csv_records(path, text, columns), False


def read_toml(path: Path) -> dict[str, Any]:
    check_strings(path, text := read_text(path))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise DriftBenchError(f"{path} is not valid TOML: {error}") from None


def report(path: Path, problems: Sequence[str], remedy: str = "") -> None:
    """Stop with the bad rows of a file, if there are any: the first few with each kind of fault."""
    kinds: dict[str, list[str]] = {}
    for problem in problems:
        kinds.setdefault(_ROW_DETAILS.sub("", problem), []).append(problem)
    if kinds:
        listed = join_truncated((join_truncated(alike, 3, "\n  ") for alike in kinds.values()), 8, "\n  ")
        remedy = remedy and f" ({remedy})"
        raise DriftBenchError(f"{path} has {plural(len(problems), 'bad row')}{remedy}:\n  {listed}")


def identifier(value: Any) -> str:
    """Convert an id to a string. Data frames turn 12 into 12.0, which is undone."""
    if isinstance(value, (dict, list, bool)):
        raise ValueError("an id must be text or a number")
    if _ROUNDED.fullmatch(str(value)):
        raise ValueError(f"the id {value} has lost its last digits; save the column as text")
    return replace_surrogates(re.sub(r"^(\d+)\.0$", r"\1", str(value)))


def image_path(listing: Path, value: Any, *, confined: bool) -> Path:
    """A path relative to the file that lists it, which may have been written on Windows or macOS."""
    if value is None:
        raise MissingImage("no image")
    if not isinstance(value, str):
        raise ValueError("the image must be a file's path")
    if value.lower().startswith(("http://", "https://")):
        raise ValueError("the image is a URL; download it and give its path")
    for spelling in [value, *(unicodedata.normalize(form, value.replace("\\", "/")) for form in ("NFC", "NFD"))]:
        path = listing.parent / os.path.expanduser(spelling)
        if confined and not path.resolve().is_relative_to(listing.parent.resolve()):
            raise ValueError(f"the image {value} is outside {listing.parent}")
        if os.path.isfile(path):
            return path
    raise MissingImage(f"there is no image file {listing.parent / value}")
