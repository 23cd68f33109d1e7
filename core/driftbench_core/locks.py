"""File locks, which keep two commands from writing to one place."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import DriftBenchError, explain


class LockHeld(DriftBenchError):
    """Another command has the lock."""


@contextmanager
def file_lock(path: Path, timeout: float, held_message: str) -> Iterator[None]:
    """Hold the lock, waiting `timeout` seconds for it, or without end if negative. Any thread may release it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=timeout, thread_local=False))
        except Timeout:
            raise LockHeld(held_message) from None
        except (OSError, NotImplementedError) as error:
            raise DriftBenchError(
                f"Cannot lock a file in {path.parent} ({explain(error)}). Some network drives have no locks: "
                "name a folder on a local disk that you can write to."
            ) from None
        yield
