"""Run asynchronous work from plain code, and many items at a time."""

import asyncio
import os
import signal
import stat
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from .errors import DriftBenchError
from .garbage import collecting_rarely

Item = TypeVar("Item")
Result = TypeVar("Result")


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but also inside a notebook, whose own loop is already running."""
    with signals_as_ctrl_c(), collecting_rarely():
        try:
            return _run_in_thread(work) if asyncio._get_running_loop() else asyncio.run(work)
        except SystemExit as request:  # from a task of a user's code; with status 0 it would pass for success
            raise DriftBenchError(f"sys.exit({request.code!r}) was called, so the run has no results.") from None


@contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C. By default, a scheduler or a closed terminal drops the replies in flight."""
    handlers = {"SIGTERM": _interrupt, "SIGHUP": _hang_up}  # Windows has no SIGHUP
    with ExitStack() as restore:
        for name in handlers if threading.current_thread() is threading.main_thread() else ():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, handlers[name]))
                if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a script's background job
                    restore.callback(
                        signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
                    )
        yield


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)


def _hang_up(*_: object) -> None:
    """The shell sends the signal a second time, and writing to the closed terminal would raise."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for stream in (1, 2):
        if not stat.S_ISREG(os.fstat(stream).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _interrupt()


def _run_in_thread(work: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)  # leaving the pool then waits until the replies are cached
                raise
    finally:
        if not loop.is_running():
            loop.close()


async def together(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Results in order. If one job raises, the others are cancelled and awaited first.

    Python 3.11's `TaskGroup`, and `gather` too, drop a cancellation that arrives while a job fails. A caller that
    handles that failure would then go on paying after Ctrl-C. Waiting through `as_completed` keeps it.
    """
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        for finished in asyncio.as_completed(tasks):
            await finished
        return [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def each(
    items: Iterable[Item],
    work: Callable[[Item], Awaitable[Result]],
    keep: Callable[[Result], object],
    width: int,
    share: Callable[[Item], float] = lambda _: 0,
) -> None:
    """Work on `width` items at a time, read lazily, and hand the results to `keep` in the items' order.

    `share` is the part of some limit, such as memory, that an item takes. None is read while the limit is used up.
    """
    queue = enumerate(items)
    early: dict[int, Result] = {}
    due, taken, freed = 0, 0.0, asyncio.Event()

    async def worker() -> None:
        nonlocal due, taken
        while True:
            while taken >= 1:
                freed.clear()
                await freed.wait()
            if not (numbered := next(queue, None)):
                return
            taken += (part := share(numbered[1]))
            await asyncio.sleep(0)  # Ctrl-C takes effect only at an await, and cached work may have none
            early[numbered[0]] = await work(numbered[1])
            del numbered
            taken -= part
            freed.set()
            while due in early:
                keep(early.pop(due))
                due += 1

    await together(worker() for _ in range(width))
