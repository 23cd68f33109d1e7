"""Write the parquet files of one category."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from driftbench_core.data.manifest import Shard
from driftbench_core.data.rows import LABELS, Row
from driftbench_core.files import digest

# Readers hold one row group of every category at a time, so groups are small in bytes too.
GROUP_ROWS = 100
GROUP_BYTES = 4_000_000
SHARD_BYTES = 500_000_000

SHARD_NAME = re.compile(r"data/[RF]_\w\w_\w\w-\d{3}-[0-9a-f]{16}\.parquet")  # only such files are ever deleted
PROVENANCE = ("text", "image", "evidence", "poison")


def _strings(*names: str) -> Any:
    return pa.struct([(name, pa.string()) for name in names])


# `datasets` infers the other features, which keeps the files readable by its older versions.
_FEATURES = {"label": {"names": LABELS, "_type": "ClassLabel"}, "image": {"_type": "Image"}}
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "parent_id", "article_id", "image_id", "category")),
        ("label", pa.int64()),
        ("caption", pa.string()),
        ("image", pa.struct([("bytes", pa.binary()), ("path", pa.string())])),
        ("image_evidence", pa.list_(_strings("title", "source", "url", "date"))),
        ("text_evidence", pa.list_(_strings("query", "title", "snippet", "url", "date"))),
        ("poison", pa.list_(pa.string())),
        ("provenance", _strings(*PROVENANCE)),
    ],
    metadata={"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)


def _record(row: Row) -> dict[str, Any]:
    """Collect every column but the image."""
    fields = {name: getattr(row, name) for name in SCHEMA.names if name != "image"}
    provenance = {part: row.provenance.get(part) for part in PROVENANCE}
    return fields | {"label": LABELS.index(row.label), "provenance": provenance}


def _fingerprinted(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out empty dates, so that undated rows have one fingerprint in every format version."""

    def without_empty_date(hit: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in hit.items() if value or key != "date"}

    return fields | {name: list(map(without_empty_date, fields[name])) for name in ("image_evidence", "text_evidence")}


class ShardWriter:
    def __init__(self, folder: Path, category: str) -> None:
        self.count = 0
        self._paths: list[Path] = []
        self._folder = folder
        self._category = category
        self._hash = hashlib.sha256()
        self._file: Any = None
        self._group: list[dict[str, Any]] = []
        self._group_bytes = 0

    @property
    def content_hash(self) -> str:
        return self._hash.hexdigest()

    def add(self, row: Row) -> None:
        fields, image = _record(row), row.image
        self._hash.update(digest(_fingerprinted(fields), image or b"").encode())
        self.count += 1
        # No file name is stored with an image: it could give the label away.
        self._group.append(fields | {"image": image and {"bytes": image, "path": None}})
        self._group_bytes += len(image or b"")
        if len(self._group) >= GROUP_ROWS or self._group_bytes >= GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._file:
            self._file.close()

    def rename(self, fingerprint: str) -> list[Shard]:
        """Move the closed files to their final names.

        `datasets` caches by file name, not by content: without the fingerprint it would serve stale rows.
        """
        paths = [path.rename(self._folder / "data" / f"{path.name}-{fingerprint[:16]}.parquet") for path in self._paths]
        return [Shard(category=self._category, path=f"data/{path.name}", size=path.stat().st_size) for path in paths]

    def _flush(self) -> None:
        if not self._group:
            return
        if self._file is None:
            self._paths.append(self._folder / f"{self._category}-{len(self._paths):03}")
            self._file = pq.ParquetWriter(
                self._paths[-1], SCHEMA, use_dictionary=False, write_page_index=True, write_page_checksum=True
            )
        group, self._group, self._group_bytes = self._group, [], 0
        self._file.write_table(pa.Table.from_pylist(group, SCHEMA))
        if self._paths[-1].stat().st_size >= SHARD_BYTES:
            self._file.close()
            self._file = None
