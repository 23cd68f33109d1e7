"""The Python entry points: `evaluate` and `dry_run`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Unpack

from driftbench_core import loop
from driftbench_core.errors import DriftBenchError as DriftBenchError
from driftbench_core.models.cost.prices import parse_prices

from ..pool import open_pool
from .arguments import Arguments, plan_of
from .dry_run import DryRun, count_calls
from .gate import Gate
from .results import Run
from .system import System


def evaluate(model: str | None = None, *, output_path: str | Path | None = None, **arguments: Unpack[Arguments]) -> Run:
    """Run the tasks, write a run folder and return its results. Check `complete` before you quote them."""

    async def work() -> Run:
        async with _prepared(model, arguments, dry=False) as system:
            return await system.run(Gate(system.resources), output_path)

    return loop.run(work())


def dry_run(model: str | None = None, **arguments: Unpack[Arguments]) -> DryRun:
    """The calls, tokens and dollars that `evaluate` would still pay for. It makes no call."""

    async def work() -> DryRun:
        async with _prepared(model, arguments, dry=True) as system:
            return await count_calls(system)

    return loop.run(work())


@asynccontextmanager
async def _prepared(model: str | None, given: Arguments, *, dry: bool) -> AsyncIterator[System]:
    with closing(plan_of(given)) as plan:
        async with open_pool(plan.dataset, given.get("cache_dir"), given.get("max_cost"), dry_run=dry) as pool:
            system = await System.prepare(model, given, plan, pool)
            _check_all_is_used(given, system)
            yield system


def _check_all_is_used(given: Arguments, system: System) -> None:
    models = system.resources.models
    if given.get("batch_api") and not any(one.spec.has_batch_api for one in models.values()):
        raise DriftBenchError("--batch-api needs a model of OpenAI or Anthropic, or a server with their batch API.")
    if unused := parse_prices(given.get("price"), models).keys() - models.keys():
        raise DriftBenchError(f"--price is given for the {min(unused)}, and this run has none.")
