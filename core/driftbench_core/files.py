"""Digests, atomic writes, and the versioned JSON files that users keep."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel

from .errors import DriftBenchError, explain

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*parts: object) -> str:
    """SHA-256 of bytes and JSON values. Caches and fingerprints rest on it: it must never change."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else _canonical(part).encode()
        total.update(b"%d:" % len(data))
        total.update(data)
    return total.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Open a text file that takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def read_stored[Stored: BaseModel](path: Path, kind: type[Stored]) -> Stored:
    """Read a JSON file whose model has a `format_version`."""
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > kind.model_fields["format_version"].default:
            raise DriftBenchError(f"{path} has format version {version}. Upgrade DriftBench to read it.")
        return kind.model_validate(fields)
    except (ValueError, RecursionError) as error:
        raise DriftBenchError(f"{path} is not a DriftBench {kind.__name__.lower()} file: {explain(error)}") from None
