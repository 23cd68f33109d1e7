"""Objects that wait on disk, because together they would not fit in memory."""

import io
import pickle
import tempfile
from pathlib import Path

from .errors import DriftBenchError


class Spool[Item]:
    """A mapping in a temporary file. The file has no name, so a kill leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets: dict[str, int] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __setitem__(self, key: str, item: Item) -> None:
        try:
            self._offsets[key] = self._file.seek(0, io.SEEK_END)
            pickle.dump(item, self._file)
            self._file.flush()
        except OSError as error:
            raise DriftBenchError(f"Cannot write a temporary file in {self._folder}: {error.strerror}.") from None

    def __getitem__(self, key: str) -> Item:
        self._file.seek(self._offsets[key])
        item: Item = pickle.load(self._file)
        return item

    def close(self) -> None:
        self._file.close()
