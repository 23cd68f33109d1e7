import asyncio
from contextlib import suppress

import pytest

from driftbench_core import loop


async def after(turns, sample):
    for _ in range(turns):
        await asyncio.sleep(0)
    if isinstance(sample, Exception):
        raise sample
    return sample


def test_results_keep_their_order_and_the_first_error_is_raised_as_it_is():
    assert loop.run(loop.gather_or_cancel([after(3, "a"), after(0, "b")])) == ["a", "b"]
    assert loop.run(loop.gather_or_cancel([])) == []
    with pytest.raises(KeyError):
        loop.run(loop.gather_or_cancel([after(1, ValueError()), after(0, KeyError()), asyncio.sleep(600)]))


def test_a_cancellation_is_not_lost_among_failures_that_are_handled():
    async def items_started_after_cancelling(turns):
        started = []

        async def work(item):
            started.append(item)
            with suppress(KeyError):
                await loop.gather_or_cancel([after(1, KeyError()), asyncio.sleep(600)])

        task = asyncio.create_task(loop.ordered_map(range(200), work, bool, 4))
        await after(turns, None)
        before = len(started)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return len(started) - before

    assert max(asyncio.run(items_started_after_cancelling(turns)) for turns in range(30)) <= 4
