"""Everything that was paid for, by content key, in one SQLite file that runs can share."""

import os
import sqlite3
import uuid
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from .errors import DriftBenchError

FORMAT_VERSION = 1
_RESERVE_BYTES = 8_000_000


def cache_folder(named: str | Path | None = None) -> Path:
    return Path(named or os.environ.get("DRIFTBENCH_CACHE_DIR") or user_cache_path("driftbench")).expanduser()


class Cache:
    """Each `put` is committed before it returns, so a killed process loses nothing that it received."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = cache_folder(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path = self.folder / "cache.sqlite"
        self._reserve = self.folder / "reserve"
        self._ran_out = False
        try:
            with FileLock(self.folder / "setup.lock"):
                self._set_up()
        except sqlite3.Error as error:
            raise DriftBenchError(f"Cannot open the cache {self._path}: {error}") from None
        # Two caches may hold different replies to one request, so a run records which it used.
        self.id = self.put("id", uuid.uuid4().hex.encode()).decode()

    def _set_up(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=120, isolation_level=None, check_same_thread=False)
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise DriftBenchError(f"{self._path} has format version {version}. Upgrade DriftBench to use it.")
        self._db.executescript(
            f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);
            PRAGMA user_version = {FORMAT_VERSION};
            """
        )
        if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE_BYTES:
            try:
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros might take no room
            except OSError as error:
                self._reserve.unlink(missing_ok=True)
                raise self._no_room(error) from None

    def get(self, key: str) -> bytes | None:
        try:
            found = self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            raise DriftBenchError(f"Cannot read the cache {self._path}: {error}") from None
        return bytes(found[0]) if found else None

    def __contains__(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchone() is not None

    def put(self, key: str, value: bytes) -> bytes:
        """Store a value and return the one that stands: the first, where two runs raced."""
        try:
            return self._insert(key, value)
        except sqlite3.Error:
            # The disk is full. Giving up the reserve makes room for the replies already on their way.
            self._ran_out = True
            self._reserve.unlink(missing_ok=True)
        try:
            return self._insert(key, value)
        except sqlite3.Error as error:
            raise self._no_room(error) from None

    def check_room(self) -> None:
        """Call before paying for anything new."""
        if self._ran_out:
            raise self._no_room("the disk is full")

    def close(self) -> None:
        self._db.close()

    def _insert(self, key: str, value: bytes) -> bytes:
        added = self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (key, value)).rowcount
        return value if added else self.get(key) or value

    def _no_room(self, cause: object) -> DriftBenchError:
        return DriftBenchError(
            f"Cannot write to the cache in {self.folder}: {cause}. "
            "Free some space and run the same command again; what is cached is kept."
        )
