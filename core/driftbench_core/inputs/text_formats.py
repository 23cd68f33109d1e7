"""The rows of CSV, TSV, JSON and JSON Lines files, each with the line on which it starts."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DriftBenchError
from ..limits import MAX_CSV_LINE_CHARS
from .columns import HEADER_WITHIN, Columns, Record, pick

_SEPARATORS = ",\t;|"
_BARE_QUOTE = re.compile(r'(?:^|\t)"[^"\t\n]+"[^"\t\r\n]', re.M)  # a cell that a quoting writer cannot have made
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_FENCES = ("```", "~~~")
_RULING = re.compile(r"[\s`~:-]*")  # all that a blank row, a Markdown fence or the rule under a header holds


def without_fence(text: str) -> str:
    """Empty the first and the last line if they are a Markdown fence, as in a table pasted from a chat."""
    if not (text.lstrip().startswith(_FENCES) and text.rstrip().endswith(_FENCES)):
        return text
    return re.sub(r"\S[^\r\n]*", "", text.rstrip().rstrip("`~"), count=1)


def csv_records(path: Path, text: str, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(MAX_CSV_LINE_CHARS, csv.field_size_limit()))
    lines = _lines(path, text)
    skipped, separator, header = _find_header(lines, columns)
    positions = columns.positions(header, f"line {skipped}")
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    if separator == "\t" and _BARE_QUOTE.search(text):
        dialect["quoting"] = csv.QUOTE_NONE
    reader = csv.reader(lines, **dialect)
    line, is_closed = skipped + 1, False
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"more cells than the header has; put text that holds {separator!r} in quotes")
            if _RULING.fullmatch(joined := "".join(cells)):
                is_closed |= joined.startswith(_FENCES)
            elif is_closed:
                raise DriftBenchError(f"{path}, line {line}: text follows the Markdown fence. Keep only the table.")
            elif cells != header:
                yield Record(f"line {line}", pick(positions, cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DriftBenchError(f"{path}, line {line}: check the quotes and separators ({error}).") from None


def _lines(path: Path, text: str) -> Iterator[str]:
    """Yield the lines. `io.StringIO` would copy the text at four bytes a character."""
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > MAX_CSV_LINE_CHARS:
            raise DriftBenchError(f"{path}, line {number} is over the limit of {MAX_CSV_LINE_CHARS:,} characters.")
        yield line[0]


def _find_header(lines: Iterator[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The first line that names every required column, under whichever separator makes it do so."""
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for separator in _SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if columns.is_header(header):
                return number, separator, header
    raise columns.missing_error()


def json_records(path: Path, text: str, columns: Columns) -> Iterator[Record]:
    """Read objects one after another, in an array or not; an object that wraps such an array; or a data frame."""
    decode = json.JSONDecoder(parse_constant=lambda _: None, strict=False).raw_decode
    in_array = text.lstrip().startswith("[")
    position = text.index("[") + 1 if in_array else 0
    line, counted, is_first = 1, 0, True
    while (position := _next_row(text, position)) < len(text):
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
        is_only_value = is_first and not in_array and _next_row(text, position) == len(text)
        is_first = False
        if len(lists) == 1 and not in_array and not any(map(columns.wants, value)):
            if not (opening := re.compile(rf'"{re.escape(lists[0])}"\s*:\s*(?=\[)').search(text, counted)):
                break
            if text[position:].strip():
                raise DriftBenchError(f"{path}, line {line}: more follows the object that holds the rows.")
            text, position, in_array = text[: decode(text, opening.end())[1]], opening.end() + 1, True
        elif is_only_value and value and all(isinstance(item, (dict, list)) for item in value.values()):
            yield from _frame_records(path, value, columns)
        elif value:
            yield _record(f"line {line}", value, columns)
    if in_array:
        raise DriftBenchError(f"{path} ends before its closing ']'. It may have been cut short.")


def _next_row(text: str, position: int) -> int:
    return _BETWEEN_ROWS.match(text, position).end()  # type: ignore[union-attr]


def _record(place: str, row: dict[str, Any], columns: Columns) -> Record:
    return Record(place, pick(columns.positions(row, place), list(row.values())))


def _frame_records(path: Path, value: dict[str, Any], columns: Columns) -> Iterator[Record]:
    """Read what `DataFrame.to_json` writes by column (its default), by index or split."""
    import pandas as pd

    # Not `read_json`: one null turns a column of ids into floats, which drops the last digits of long ones.
    try:
        if {"columns", "data"} <= value.keys():
            frame = pd.DataFrame(value["data"], columns=value["columns"], dtype=object)
        elif any(map(columns.wants, value)):
            series = {
                key: pd.Series(item, dtype=object) if isinstance(item, dict) else item for key, item in value.items()
            }
            frame = pd.DataFrame(series, dtype=object)
        else:
            frame = pd.DataFrame(list(value.values()), dtype=object)
    except (ValueError, TypeError) as error:
        raise DriftBenchError(f"{path} is neither a list of rows nor a data frame: {error}.") from None
    if not columns.is_header(frame.columns):
        raise columns.missing_error()
    positions = columns.positions(frame.columns, "line 1")
    for number, cells in enumerate(frame.where(frame.notna(), None).itertuples(index=False, name=None), 1):
        yield Record(f"row {number}", pick(positions, cells))
