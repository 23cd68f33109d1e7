"""Everything that was paid for, by content key, in one SQLite file that runs can share."""

import os
import shlex
import sqlite3
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..errors import DriftBenchError, explain
from ..locks import file_lock

FORMAT_VERSION = 4
LOCK_SECONDS = 30
_RESERVE_BYTES = 8_000_000

# The statements that lead to each version from the one before. Entries of version 1 have no checksum.
_MIGRATIONS = {
    1: "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);",
    2: "ALTER TABLE entries ADD COLUMN checksum INTEGER; CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT);",
    3: "",  # replies gain fields, which an earlier release would take for damage and pay for again
    # The ledger's tables, and replies gain tool calls.
    # Version 3 had spending in notes named spent/ACCOUNT/ENTRY, and a batch's keys in its note.
    4: """
        CREATE TABLE claims (key TEXT PRIMARY KEY, command TEXT, batch TEXT, account TEXT, held INTEGER) WITHOUT ROWID;
        CREATE TABLE accounts (
            name TEXT PRIMARY KEY, total DEFAULT 0, held DEFAULT 0, largest_excess DEFAULT 0, is_tested DEFAULT 0
        );
        INSERT OR IGNORE INTO claims
            SELECT call.value, NULL, json_extract(note, '$.token'), substr(entry, 7, length(entry) - 39),
                round(json_extract(note, '$.most_dollars') * 1e9 / json_array_length(note, '$.keys'))
            FROM (SELECT value AS note, json_extract(value, '$.entry') AS entry FROM notes WHERE key LIKE 'batch/%'),
                json_each(note, '$.keys') AS call;
        INSERT INTO accounts (name, total)
            SELECT substr(key, 7, length(key) - 39), round(total(value) * 1e9) FROM notes WHERE key LIKE 'spent/%'
            GROUP BY 1;
        UPDATE accounts SET held = (SELECT total(held) FROM claims WHERE account = name);
        UPDATE notes SET value = json_set(value, '$.size', json_array_length(value, '$.keys')) WHERE key LIKE 'batch/%';
        DELETE FROM notes WHERE key LIKE 'spent/%';
    """,
}


def cache_folder(named: str | Path | None = None) -> Path:
    return Path(named or os.environ.get("DRIFTBENCH_CACHE_DIR") or user_cache_path("driftbench")).expanduser()


class Cache:
    """A key-value store. Each `put` is on disk before it returns, so a killed process loses no reply."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = cache_folder(folder)
        self._path = self.folder / "cache.sqlite"
        self._reserve = self.folder / "reserve"
        self._unsaved = self.folder / "unsaved"
        self._fault: DriftBenchError | None = None
        try:
            self._unsaved.mkdir(parents=True, exist_ok=True)
            with file_lock(self.folder / "setup.lock", -1, ""):
                self._set_up()
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error) from None
        # Two caches may hold different replies to one request, so a run records which it used.
        self.id = (self.get("id") or self.put("id", uuid.uuid4().hex.encode())).decode()

    def _set_up(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False)
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise DriftBenchError(f"{self._path} has format version {version}. Upgrade DriftBench to use it.")
        # A checkpoint waits for the disk. A call writes about five pages, so there is one for every 500 calls.
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 2500"
        )
        for later in range(version + 1, FORMAT_VERSION + 1):
            self._db.executescript(f"BEGIN; {_MIGRATIONS[later]} PRAGMA user_version = {later}; COMMIT;")
        for file in self._unsaved.glob("[!.]*"):
            self._insert(file.name, file.read_bytes(), superseded=self.get(file.name))
            file.unlink()
        if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE_BYTES:
            try:
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # random, as a file system may compress zeros
            except OSError:
                self._reserve.unlink(missing_ok=True)
                raise

    def get(self, key: str) -> bytes | None:
        """The value of a key, or None if it is absent or damaged. The next `put` replaces a damaged one."""
        rows = self.select("SELECT CAST(value AS BLOB), checksum FROM entries WHERE key = ?", key)
        return next((bytes(value) for value, checksum in rows if checksum in (None, zlib.crc32(value))), None)

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def put(self, key: str, value: bytes, *, superseded: bytes | None = None) -> bytes:
        """Store a value and return what the key now holds. An existing value is kept, unless it is `superseded`."""
        if not self._fault:
            try:
                return self._insert(key, value, superseded)
            except sqlite3.Error as error:
                self._fault = self._explained(error)
        # The database cannot be written, so the value goes to a file that the next run imports. Deleting the
        # reserve file frees space for it on a full disk.
        try:
            self._reserve.unlink(missing_ok=True)
            (draft := self._unsaved / f".{key}").write_bytes(value)
            draft.replace(self._unsaved / key)
        except OSError:
            raise self._fault from None
        return value

    def note(self, key: str) -> str | None:
        """Read a note: a fact about a service or a call. Notes are free, so a failed write is ignored."""
        return next((str(value) for (value,) in self.select("SELECT value FROM notes WHERE key = ?", key)), None)

    def notes(self, prefix: str) -> dict[str, str]:
        return dict(self.select("SELECT key, value FROM notes WHERE key BETWEEN ? AND ?", prefix, prefix + "\uffff"))

    def put_note(self, key: str, value: str) -> None:
        with suppress(DriftBenchError), self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [key, value])

    def delete_note(self, key: str) -> None:
        with suppress(DriftBenchError), self.transaction() as db:
            db.execute("DELETE FROM notes WHERE key = ?", [key])

    def select(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run statements that other commands see all at once, or not at all."""
        self.check_writable()
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.Error as error:
            self._fault = self._explained(error)
            raise self._fault from None

    def check_writable(self) -> None:
        """Raise if a write has failed. Call this before paying for anything new."""
        if self._fault:
            raise self._fault.with_traceback(None)

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _insert(self, key: str, value: bytes, superseded: bytes | None) -> bytes:
        entry = (key, value, zlib.crc32(value))
        if self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entry).rowcount:
            return value
        if (existing := self.get(key)) is not None and existing != superseded:
            return existing
        self._db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", entry)
        return value

    def _explained(self, error: Exception) -> DriftBenchError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the low byte is the primary code
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            return DriftBenchError(
                f"The cache {self._path} is locked by another program. Close that and run the same command again; "
                "no reply was lost."
            )
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return DriftBenchError(
                f"The cache {self._path} is damaged ({error}). Name a new folder with --cache-dir. To take along "
                f"what can still be read, first run: sqlite3 {shlex.quote(str(self._path))} .recover "
                "| sqlite3 NEW_FOLDER/cache.sqlite"
            )
        return DriftBenchError(
            f"Cannot write to the cache in {self.folder}: {explain(error)}. Mend that, or name another folder with "
            "--cache-dir, and run the same command again; what is cached is kept."
        )
