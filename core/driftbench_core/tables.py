"""Read CSV, TSV, JSON and JSON Lines files as people and spreadsheets save them."""

import csv
import io
import json
import os
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from .errors import DriftBenchError, some
from .text import plain_name, whole

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 50  # rows
_BARE_QUOTE = re.compile(r'(?:^|\t)"[^"\t\n]+"[^"\t\r\n]', re.M)  # a cell that a quoting writer cannot have made
_GAP = re.compile(r"[\s,]*")


class Record(NamedTuple):
    line: int
    fields: dict[str, Any]  # by column, under the caller's names; empty cells are absent


def read_text(path: Path) -> str:
    if not path.is_file():
        raise DriftBenchError(f"There is no file {path}.")
    data = path.read_bytes()
    with suppress(UnicodeDecodeError):  # first, since detection can take valid UTF-8 for Windows-1252
        return data.decode("utf-8-sig")
    if (match := charset_normalizer.from_bytes(data, cp_isolation=["utf_16", "utf_32", "cp1252"]).best()) is None:
        raise DriftBenchError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8.")
    return str(match)


def read_records(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Record]:
    """`columns` gives each wanted column its other spellings. Columns that are not in it are ignored."""
    names = {plain_name(name): column for column, others in columns.items() for name in (column, *others)}
    if zipfile.is_zipfile(path):
        raise DriftBenchError(f"{path} is a workbook or an archive. Save it as CSV UTF-8.")
    text = read_text(path)
    is_json = text.lstrip().startswith(("[", "{")) and path.suffix.lower() not in (".csv", ".tsv")
    is_json |= path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    rows = _json_rows(path, text, names) if is_json else _csv_rows(path, text, names, required)
    records, problems = [], []
    for line, cells in rows:
        found = [(names[name], value) for key, value in cells if (name := plain_name(key)) in names]
        if repeated := [name for name, count in Counter(name for name, _ in found).items() if count > 1]:
            raise DriftBenchError(f"{path}, line {line}: more than one column gives the {repeated[0]}. Keep one.")
        if absent := [name for name in required if name not in dict(found)]:
            problems.append(f"line {line}: no {' and no '.join(absent)}")
        stripped = ((name, value.strip() if isinstance(value, str) else value) for name, value in found)
        records.append(Record(line, {name: value for name, value in stripped if value not in (None, "")}))
    report(path, problems)
    if not records:
        raise DriftBenchError(f"{path} has no rows.")
    return records


def report(path: Path, problems: Sequence[str]) -> None:
    """Stop with the bad rows of a file, if there are any."""
    if problems:
        listed = some(problems, 20, "\n  ")
        raise DriftBenchError(f"{path} has {len(problems):,} bad row{'s' * (len(problems) > 1)}:\n  {listed}")


def identifier(value: Any) -> str:
    """Ids are strings. Data frames turn 12 into 12.0."""
    if isinstance(value, (dict, list, bool)):
        raise ValueError("an id must be text or a number")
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


Cells = list[tuple[str, Any]]


def _csv_rows(path: Path, text: str, names: Mapping[str, str], required: Sequence[str]) -> Iterator[tuple[int, Cells]]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = list(io.StringIO(text, newline=""))
    skip, separator, header = _find_header(path, lines, names, required)
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    if separator == "\t" and _BARE_QUOTE.search(text):
        dialect["quoting"] = csv.QUOTE_NONE
    reader = csv.reader(lines[skip:], **dialect)
    line = skip + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"more cells than the header has; put text that holds {separator!r} in quotes")
            if any(map(str.strip, cells)) and cells != header:
                yield line, list(zip_longest(header, cells[: len(header)]))
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise DriftBenchError(f"{path}, line {line}: check the quotes and separators ({error}).") from None


def _find_header(
    path: Path, lines: list[str], names: Mapping[str, str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The first line that names every required column, under whichever separator makes it do so."""
    best: set[str | None] = set()
    for place, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            found = {names.get(plain_name(cell)) for cell in header} & {*required}
            if len(found) == len(required):
                return place + 1, separator, header
            best = max(best, found, key=len)
    missing = ", ".join(name for name in required if name not in best)
    raise DriftBenchError(f"{path} needs a header with the columns {', '.join(required)}. Not found: {missing}.")


def _json_rows(path: Path, text: str, names: Mapping[str, str]) -> Iterator[tuple[int, Cells]]:
    """Objects one after another, in an array or not; or one object that wraps such an array."""
    decode = json.JSONDecoder(parse_constant=lambda _: None, strict=False).raw_decode
    in_array = text.lstrip().startswith("[")
    position = text.index("[") + 1 if in_array else 0
    line, counted = 1, 0
    while (position := _GAP.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        if in_array and text[position] == "]" and not text[position + 1 :].strip():
            return
        try:
            value, position = decode(text, position)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", line)
            raise DriftBenchError(f"{path}, line {where}: not valid JSON ({getattr(error, 'msg', error)}).") from None
        if not isinstance(value, dict):
            raise DriftBenchError(f"{path}, line {line}: each row must be a JSON object.")
        lists = [key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
        if len(lists) == 1 and not in_array and not any(plain_name(key) in names for key in value):
            if not (opening := re.compile(rf'"{re.escape(lists[0])}"\s*:\s*(?=\[)').search(text, counted)):
                break
            if text[position:].strip():
                raise DriftBenchError(f"{path}, line {line}: more follows the object that holds the rows.")
            text, position, in_array = text[: decode(text, opening.end())[1]], opening.end() + 1, True
        elif value:
            yield line, list(value.items())
    if in_array:
        raise DriftBenchError(f"{path} ends before its closing ']'. It may have been cut short.")
