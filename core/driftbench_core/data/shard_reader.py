"""Read one parquet file of a dataset, and name it if it is damaged."""

import base64
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DriftBenchError
from .manifest import Shard

_REMEDY = "Build or fetch the dataset again."


class ShardReader:
    """Reads one shard.

    The file stays open, so it can be read to the end even after a rebuild has removed it.

    Parquet's checksums cover the values but not the footer, whose schema and counts are checked here.
    """

    def __init__(self, folder: Path, shard: Shard) -> None:
        self.category = shard.category
        self._reading = threading.Lock()
        self._path = folder / shard.path
        if not self._path.is_file() or self._path.stat().st_size != shard.size:
            raise DriftBenchError(f"{self._path} is missing or was changed. {_REMEDY}")
        with self._naming_damage():
            self._file = pq.ParquetFile(self._path, page_checksum_verification=True)
            footer = self._file.metadata
            self._sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            # Arrow stores its own copy of the schema, so a changed name or type shows as a disagreement.
            if not (stored := (footer.metadata or {}).get(b"ARROW:schema")):
                raise ValueError("its footer has no schema")
            copy = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
            if sum(self._sizes) != footer.num_rows or not copy.equals(self._file.schema_arrow):
                raise ValueError("its footer contradicts itself")

    def read(self, columns: list[str], ids: Collection[str] | None = None) -> Iterator[dict[str, Any]]:
        """Read the rows that have these ids, or all, each with its id and these columns."""
        groups: Sequence[int] = range(len(self._sizes))
        with self._naming_damage(), ThreadPoolExecutor(1) as reader:
            if ids is not None:
                groups = [
                    group for group in groups if any(key in ids for key in self._table(group, [])["id"].to_pylist())
                ]
            tables = [reader.submit(self._table, group, columns) for group in groups[:1]]
            for place in range(1, len(groups) + 1):
                # Arrow reads the next group while the caller works on this one.
                tables += [reader.submit(self._table, group, columns) for group in groups[place : place + 1]]
                yield from (row for row in tables.pop(0).result().to_pylist() if ids is None or row["id"] in ids)

    def _table(self, group: int, columns: list[str]) -> Any:
        with self._reading:
            table = self._file.read_row_group(group, ["id", *columns], use_threads=False)
        ids, prefix = table["id"].to_pylist(), f"{self.category}/"
        if len(table) != self._sizes[group] or not all(str(row_id).startswith(prefix) for row_id in ids):
            raise ValueError(f"it does not hold its rows of {self.category}")
        return table

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            raise DriftBenchError(f"{self._path} is damaged: {str(error).strip().rstrip('.')}. {_REMEDY}") from None
