"""Run asynchronous work from plain code, and many items at a time."""

import asyncio
import os
import signal
import stat
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from .errors import DriftBenchError
from .garbage import collecting_rarely


class Postponed(BaseException):
    """Work that cannot finish now. It is no Exception, so that a user's code does not take it for a failure."""


def run[Result](work: Coroutine[Any, Any, Result]) -> Result:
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
    is_main_thread = threading.current_thread() is threading.main_thread()  # no other may set a handler
    with ExitStack() as restore:

        def install(number: int, handler: Callable[..., object]) -> None:
            restore.callback(signal.signal, number, signal.signal(number, handler))

        for name, handler in handlers.items():
            number = getattr(signal, name, None)
            if is_main_thread and number and signal.getsignal(number) is signal.SIG_DFL:
                install(number, handler)
                if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a script's background job
                    install(signal.SIGINT, signal.default_int_handler)
        yield


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)


def _hang_up(*_: object) -> None:
    """Stop as on Ctrl-C. The shell sends SIGHUP twice, and writing to the closed terminal would raise."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for stream in (1, 2):
        if not stat.S_ISREG(os.fstat(stream).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _interrupt()


def _run_in_thread[Result](work: Coroutine[Any, Any, Result]) -> Result:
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


async def gather_or_cancel[Result](jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run jobs at once, and return their results in order.

    If one raises, the others are cancelled and awaited first; `Postponed` lets them end. asyncio's
    `gather` drops a cancellation that arrives while a job fails, so a caller that handles the failure would go on
    paying after Ctrl-C. Waiting through `as_completed` keeps it.
    """
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        for finished in asyncio.as_completed(tasks):
            with suppress(Postponed):
                await finished
        return [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def let_others_run() -> None:
    """Wait for enough turns of the event loop that every post which is under way reaches its next request."""
    for _ in range(8):
        await asyncio.sleep(0)


class _Slots:
    """A semaphore of which one item may take several parts."""

    def __init__(self, count: int) -> None:
        self._free: float = count
        self._turn, self._freed = asyncio.Lock(), asyncio.Event()

    async def take(self, parts: float) -> None:
        async with self._turn:
            while self._free <= 0:
                self._freed.clear()
                await self._freed.wait()
            self._free -= parts

    def give(self, parts: float) -> None:
        self._free += parts
        self._freed.set()


_held: ContextVar[tuple[_Slots, float]] = ContextVar("held")


@asynccontextmanager
async def releasing_slots() -> AsyncIterator[None]:
    """Let `ordered_map` start other items while this one waits."""
    slots, parts = _held.get()
    slots.give(parts)
    yield
    await slots.take(parts)


async def ordered_map[Item, Result](
    items: Iterable[Item],
    work: Callable[[Item], Awaitable[Result]],
    keep: Callable[[Result], object],
    width: int,
    share: Callable[[Item], float] = lambda _: 0,
    admit: Callable[[int], Awaitable[bool]] | None = None,
) -> None:
    """Work on `width` items at a time, read lazily, and hand the results to `keep` in the items' order.

    `share` is the part of some limit, such as memory, that an item takes. `admit` is asked before each item's place,
    and no further item starts once it says no.
    """
    slots, due = _Slots(width), 0
    early: dict[int, Result] = {}
    running: set[asyncio.Task[None]] = set()
    ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()

    def start(job: Coroutine[Any, Any, None]) -> None:
        running.add(task := asyncio.create_task(job))
        task.add_done_callback(ended.put_nowait)

    async def start_items() -> None:
        for place, item in enumerate(items):
            if admit and not await admit(place):
                return
            await slots.take(parts := max(share(item) * width, 1))
            start(work_on(place, item, parts))

    async def work_on(place: int, item: Item, parts: float) -> None:
        nonlocal due
        _held.set((slots, parts))
        early[place] = await work(item)
        while due in early:
            keep(early.pop(due))
            due += 1
        slots.give(parts)

    start(start_items())
    try:
        while running:
            running.remove(task := await ended.get())
            task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
