"""The rows of Parquet files and workbooks.

A few kilobytes of either can unpack to terabytes, which their headers do not always show, and the workbook reader
aborts its process when memory runs out. So a child process with bounded memory turns them into JSON Lines.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DriftBenchError, join_truncated
from ..limits import MAX_TABLE_BYTES, MAX_UNPACKING_MEMORY
from .columns import HEADER_WITHIN, Columns, Record, pick

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"PK\x05\x06", b"\xd0\xcf\x11\xe0")  # .xlsx, any empty zip, and .xls
# Thread pools and allocators reserve memory by the number of cores, which would count against the bound.
_LOW_MEMORY_ENV = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def is_binary_table(path: Path) -> bool:
    return _signature(path) in (_PARQUET, *_WORKBOOKS)


def is_parquet(path: Path) -> bool:
    return _signature(path) == _PARQUET


def binary_records(path: Path, columns: Columns) -> Iterator[Record]:
    wanted = json.dumps([columns.spellings, columns.required, columns.renamed])
    command = [sys.executable, "-P", "-m", __name__, str(path), wanted]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | _LOW_MEMORY_ENV
    ) as child:
        assert child.stdout
        try:
            bytes_left = MAX_TABLE_BYTES
            while (line := child.stdout.readline(bytes_left)).endswith(b"\n"):
                bytes_left -= len(line)
                match json.loads(line, parse_constant=lambda _: None):
                    case ["row", place, fields]:
                        yield Record(place, fields)
                    case ["error", message]:
                        raise DriftBenchError(message)
                    case ["done", ignored]:
                        columns.ignored |= ignored
                        return
        finally:
            child.kill()
    raise DriftBenchError(
        f"{path} is damaged, or unpacks past the limit of {MAX_TABLE_BYTES:,} bytes of rows or "
        f"{MAX_UNPACKING_MEMORY:,} of memory. In a workbook, one stray cell far from the table can do that."
    )


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _parquet_records(path: Path, columns: Columns) -> Iterator[Record]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False)
    header = file.schema_arrow.names
    if not columns.is_header(header):
        raise columns.missing_error()
    stored = {name: header[position] for name, position in columns.positions(header, "the header").items()}
    batches = file.iter_batches(256, columns=list(stored.values()), use_threads=False)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict")), 1):
        yield Record(f"row {number}", {name: row[column] for name, column in stored.items()})


def _workbook_records(path: Path, columns: Columns) -> Iterator[Record]:
    """Read the one visible sheet that has the required columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)  # by content: `from_path` would trust the extension
    tables = {}
    for about in workbook.sheets_metadata:
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
            rows = enumerate(_sheet_rows(workbook.get_sheet_by_name(about.name, load_merged_cells=True)), 1)
            if top := next((row for row in islice(rows, HEADER_WITHIN) if columns.is_header(row[1])), None):
                tables[about.name] = (top, rows)
    if not tables:
        raise columns.missing_error()
    if len(tables) > 1:
        raise DriftBenchError(f"{path} has such a table on several sheets: {join_truncated(tables)}. Hide all but one.")
    [((number, header), rows)] = tables.values()
    positions = columns.positions(header, f"row {number}")
    for number, cells in rows:
        if any(str(cell).strip() for cell in cells) and cells != header:
            yield Record(f"row {number}", pick(positions, cells))


def _sheet_rows(sheet: Any) -> Iterator[list[Any]]:
    rows = sheet.to_python(skip_empty_area=False)
    # A cell merged down a column, as an article's id often is, stores its value in the first row only.
    for (first, column), (last, _) in sheet.merged_cell_ranges:
        for cells in rows[first + 1 : last + 1]:
            cells[column : column + 1] = rows[first][column : column + 1]
    return (list(map(_as_typed, cells)) for cells in rows)


def _as_typed(cell: Any) -> Any:
    """Turn a stored 12.0 into 12. Excel keeps 15 digits, so a longer number must not pass for an exact id."""
    if not (isinstance(cell, float) and cell.is_integer()):
        return cell
    return int(cell) if abs(cell) < 1e15 else f"{cell:e}"


def _send(*message: Any) -> None:
    text = json.dumps(message, ensure_ascii=False, default=_as_text)
    sys.stdout.buffer.write(text.encode() + b"\n")


def _as_text(value: Any) -> str:
    """Convert dates, decimals, and the text that some Parquet writers store as bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)


def _convert(path: Path, *wanted: Any) -> None:
    if sys.platform == "linux":  # the others do not enforce it
        import resource

        for kind, limit in [(resource.RLIMIT_DATA, MAX_UNPACKING_MEMORY), (resource.RLIMIT_CORE, 0)]:
            with suppress(ValueError):  # the user's own limit is lower
                resource.setrlimit(kind, (limit, limit))
    columns = Columns(path, *wanted)
    try:
        read = _parquet_records if is_parquet(path) else _workbook_records
        for record in read(path, columns):
            _send("row", *record)
        _send("done", columns.ignored)
    except MemoryError:
        sys.exit(1)
    except DriftBenchError as error:
        _send("error", str(error))
    except UnicodeDecodeError:
        _send("error", f"{path} holds bytes that are not text. Save images as files, and give their paths.")
    except Exception as error:  # each library has many kinds, and all mean the same here
        _send("error", f"{path} cannot be read as Parquet or Excel ({error}). Save it as CSV UTF-8.")


if __name__ == "__main__":
    _convert(Path(sys.argv[1]), *json.loads(sys.argv[2]))
