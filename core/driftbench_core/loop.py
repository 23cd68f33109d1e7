"""Run asynchronous work from plain code, and many items at a time."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from .garbage import collecting_rarely

Item = TypeVar("Item")
Result = TypeVar("Result")


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but also inside a notebook, whose own loop is already running."""
    with sigterm_as_ctrl_c(), collecting_rarely():
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return _run_in_thread(work)
        return asyncio.run(work)


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Schedulers and `timeout` stop a job with SIGTERM, which by default would drop the replies in flight."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
            restore.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a script's background job
                signal.signal(signal.SIGINT, signal.default_int_handler)
                restore.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        yield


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
