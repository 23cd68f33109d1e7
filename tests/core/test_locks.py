import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from driftbench_core.errors import DriftBenchError
from driftbench_core.locks import file_lock


def test_a_lock_is_exclusive_until_any_thread_releases_it():
    stack = ExitStack()
    stack.enter_context(file_lock(Path("a.lock"), 0, "Held."))
    with pytest.raises(DriftBenchError, match=r"^Held\.$"), file_lock(Path("a.lock"), 0, "Held."):
        pass
    with ThreadPoolExecutor() as pool:
        pool.submit(stack.close).result()
    with file_lock(Path("a.lock"), 0, "Still held."):
        pass


def test_an_error_under_the_lock_is_not_blamed_on_it():
    with pytest.raises(OSError, match="disk full"), file_lock(Path("a.lock"), 0, "Held."):
        raise OSError("disk full")


def test_a_drive_with_no_locks_is_named(cli, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    Path("p.csv").write_text("caption,label\na,real")
    message = cli("build", "pairs", "p.csv", "--no-images", "--out", "mounted", code=1).err
    assert "Cannot lock a file in mounted" in message
    assert "local disk" in message
