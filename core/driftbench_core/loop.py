"""Run asynchronous work from plain code, and many items at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but also inside a notebook, whose own loop is already running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(work)
    return asyncio.run(work)


def _run_in_thread(work: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)  # the pool then waits while it saves its replies
                raise
    finally:
        if not loop.is_running():
            loop.close()


async def together(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Results in order. If one job raises, the others are cancelled and awaited first."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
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
) -> None:
    """Work on `width` items at a time, read lazily, and hand the results to `keep` in the items' order."""
    queue = enumerate(items)
    early: dict[int, Result] = {}
    due = 0

    async def worker() -> None:
        nonlocal due
        for place, item in queue:
            await asyncio.sleep(0)  # work that never waits would keep Ctrl-C out
            early[place] = await work(item)
            while due in early:
                keep(early.pop(due))
                due += 1

    await together(worker() for _ in range(width))
