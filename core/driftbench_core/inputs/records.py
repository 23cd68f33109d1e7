"""Read tables as people, spreadsheets and data frames save them."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import charset_normalizer

from ..errors import DriftBenchError, some
from ..limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from ..terminal import warn
from ..text import one_line, plural, whole
from .binary_formats import binary_records, is_binary_table, is_parquet
from .columns import Columns, Record
from .literals import GAPS
from .text_formats import csv_records, json_records

_PARTICULARS = re.compile(r"'[^']*'|\S*[\d/]\S*|\S+\.\w+")  # of one row: quotes, numbers and file names
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+[1-9]\d")  # how Excel and Python print a long number as a float


def read_text(path: Path) -> str:
    _check_file(path)
    data = path.read_bytes()
    with suppress(UnicodeDecodeError):  # first, since detection can take valid UTF-8 for Windows-1252
        return data.decode("utf-8-sig")
    if (match := charset_normalizer.from_bytes(data, cp_isolation=["utf_16", "utf_32", "cp1252"]).best()) is None:
        raise DriftBenchError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8.")
    return str(match)


def read_records(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    *,
    verbatim: Collection[str] = (),
    name_ignored: bool = True,
) -> list[Record]:
    """The rows, without their empty cells. `columns` gives each wanted column its other spellings.

    In a format that has no null, a word such as NA is an empty cell too, except in a required or `verbatim`
    column. Both readings are reported, since the user may have meant the other.
    """
    wanted = Columns(path, columns, required)
    rows, has_null = _open(path, wanted)
    records: list[Record] = []
    problems = []
    gap_words: dict[str, list[str]] = {}
    for place, cells in rows:
        if len(records) == MAX_TABLE_ROWS:
            raise DriftBenchError(f"{path} is over the limit of {MAX_TABLE_ROWS:,} rows.")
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
    if name_ignored and wanted.ignored:
        ignored = some((one_line(name)[:40] for name in wanted.ignored), 20)
        warn(f"{path}: these columns are ignored: {ignored}. Those read are {', '.join(columns)}.")
    for reading, places in gap_words.items():
        warn(f"{path}: {reading} ({some(places, 3)}).")
    report(path, problems)
    if not records:
        raise DriftBenchError(f"{path} has no rows.")
    return records


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise DriftBenchError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DriftBenchError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes.")


def _open(path: Path, columns: Columns) -> tuple[Iterator[Record], bool]:
    """The rows, and whether their format has a null of its own."""
    _check_file(path)
    if is_binary_table(path):
        return binary_records(path, columns), is_parquet(path)
    text, suffix = read_text(path), path.suffix.lower()
    opens_like_json = text.lstrip().startswith(("[", "{")) and suffix not in (".csv", ".tsv")
    if opens_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return json_records(path, text, columns), True
    return csv_records(path, text, columns), False


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DriftBenchError(f"{path} is not valid TOML: {error}") from None


def report(path: Path, problems: Sequence[str]) -> None:
    """Stop with the bad rows of a file, if there are any: the first few with each kind of fault."""
    kinds: dict[str, list[str]] = {}
    for problem in problems:
        kinds.setdefault(_PARTICULARS.sub("", problem), []).append(problem)
    if kinds:
        listed = some((some(alike, 3, "\n  ") for alike in kinds.values()), 8, "\n  ")
        raise DriftBenchError(f"{path} has {plural(len(problems), 'bad row')}:\n  {listed}")


def identifier(value: Any) -> str:
    """Ids are strings. Data frames turn 12 into 12.0."""
    if isinstance(value, (dict, list, bool)):
        raise ValueError("an id must be text or a number")
    if _ROUNDED.fullmatch(str(value)):
        raise ValueError(f"the id {value} has lost its last digits; save the column as text")
    return whole(re.sub(r"^(\d+)\.0$", r"\1", str(value)))


def image_path(listing: Path, value: Any, *, confined: bool) -> Path:
    """A path relative to the file that lists it, which may have been written on Windows or macOS."""
    if not isinstance(value, str):
        raise ValueError("the image must be a file's path")
    if value.lower().startswith(("http://", "https://")):
        raise ValueError("the image is a URL; download it and give its path")
    for spelling in [value, *(unicodedata.normalize(form, value.replace("\\", "/")) for form in ("NFC", "NFD"))]:
        found = listing.parent / os.path.expanduser(spelling)
        if confined and not found.resolve().is_relative_to(listing.parent.resolve()):
            raise ValueError(f"the image {value} is outside {listing.parent}")
        if os.path.isfile(found):
            return found
    raise ValueError(f"there is no image file {listing.parent / value}")
