"""One stage of a build: the same paid work for many items."""

from collections.abc import Awaitable, Callable, Sequence

from driftbench_core import loop
from driftbench_core.calls.attempts import CapReached
from driftbench_core.calls.failures import CallFailed
from driftbench_core.errors import DriftBenchError
from driftbench_core.progress import progress


async def run_stage[Item, Result](
    title: str, items: Sequence[Item], work: Callable[[Item], Awaitable[Result]], concurrency: int
) -> list[Result]:
    """Do `work` on every item, and return the results in order. After a failed call the others finish first."""
    results: list[Result] = []
    failures: list[CallFailed] = []

    async def attempt(item: Item) -> list[Result]:
        try:
            return [await work(item)]
        except CapReached:
            raise DriftBenchError(
                f"{title}: the cap has no room for the next call, so nothing was written. The replies so far are "
                "cached, and a higher --max-cost goes on from here."
            ) from None
        except CallFailed as error:
            failures.append(error)
            return []
        finally:
            bar.update()

    with progress(title, len(items), "rows") as bar:
        await loop.ordered_map(items, attempt, results.extend, 2 * concurrency)
    if failures:
        raise DriftBenchError(
            f"{title}: {len(failures):,} of {len(items):,} got no answer, so nothing was written. The same "
            f"command asks for those only. The first: {failures[0]}"
        )
    return results
