"""Objects that wait on disk, because together they would not fit in memory."""

import io
import pickle
import tempfile
from pathlib import Path
from typing import Any, Generic, TypeVar

from .errors import DriftBenchError
from .files import digest

Item = TypeVar("Item")

_SHARED_BYTES = 1000  # from this size on, equal byte strings are stored once: many posts share an image


class Spool(Generic[Item]):
    """The file has no name, so nothing else can change it and a kill leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self._shared: dict[str, tuple[int, int]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __setitem__(self, key: str, item: Item) -> None:
        pickler = pickle.Pickler(buffer := io.BytesIO())
        pickler.persistent_id = self._place_of_shared  # type: ignore[method-assign]
        pickler.dump(item)
        self._places[key] = self._write(buffer.getvalue())

    def __getitem__(self, key: str) -> Item:
        unpickler = pickle.Unpickler(io.BytesIO(self._read(self._places[key])))
        unpickler.persistent_load = self._read  # type: ignore[method-assign]
        item: Item = unpickler.load()
        return item

    def close(self) -> None:
        self._file.close()

    def _place_of_shared(self, value: Any) -> tuple[int, int] | None:
        if type(value) is not bytes or len(value) < _SHARED_BYTES:
            return None
        if (key := digest(value)) not in self._shared:
            self._shared[key] = self._write(value)
        return self._shared[key]

    def _write(self, data: bytes) -> tuple[int, int]:
        try:
            start = self._file.seek(0, io.SEEK_END)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise DriftBenchError(f"Cannot write a temporary file in {self._folder}: {error.strerror}.") from None
        return start, len(data)

    def _read(self, place: tuple[int, int]) -> bytes:
        self._file.seek(place[0])
        return self._file.read(place[1])
