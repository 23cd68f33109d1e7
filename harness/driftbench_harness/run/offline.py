"""Keep a dry run from paying through a client that a user's detector, defence or attack has of its own."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from driftbench_core.errors import DriftBenchError

_is_offline, _has_tried = threading.Event(), threading.Event()


class _Connecting(BaseException):
    """Not an Exception, which a client would catch and retry."""


@contextmanager
def offline() -> Iterator[None]:
    """Stop at the first connection that the block tries to open, unless it downloads a model."""
    _watch_sockets()
    _has_tried.clear()
    _is_offline.set()
    try:
        yield
    except* _Connecting:
        pass
    finally:
        _is_offline.clear()
    if _has_tried.is_set():
        raise DriftBenchError(
            "Your detector, defence or attack opens connections of its own, which a dry run cannot count, so it has "
            "stopped before the first. To learn the cost, run a few posts with --limit 2."
        )


@cache  # Python cannot remove an audit hook
def _watch_sockets() -> None:
    def hook(event: str, _: object) -> None:
        if event != "socket.connect" or not _is_offline.is_set():
            return
        callers = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None)]
        hub = [name for name in callers if name.startswith("huggingface_hub.")]
        is_download = hub and not any(".inference" in name for name in hub)
        is_pooled = "multiprocessing.pool" in callers  # such a worker hands on only an Exception
        # Other daemon threads are the background services of whatever program calls us.
        if not is_download and (is_pooled or not threading.current_thread().daemon):
            _has_tried.set()
            raise ConnectionRefusedError if is_pooled else _Connecting

    sys.addaudithook(hook)
