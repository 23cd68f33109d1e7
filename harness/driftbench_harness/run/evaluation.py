"""The Python entry points: `evaluate` and `dry_run`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from driftbench_core import loop
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError as DriftBenchError
from driftbench_core.models.cost.prices import parse_prices

from ..options import EvalOptions
from ..pool import open_pool
from ..user_code import running_files_once
from .arguments import read_keywords
from .dry_run import DryRun, count_calls
from .gate import Gate
from .plan import Plan
from .results import Run
from .system import System


def evaluate(model: str | None = None, *, output_path: str | Path | None = None, **arguments: Any) -> Run:
    """Run the tasks, write a run folder and return its results. Check `complete` before you quote them."""
    options = read_keywords(model=model, output_path=output_path, **arguments)

    async def work() -> Run:
        async with _prepared(options, dry=False) as system:
            return await system.run(Gate(system.resources), options.output_path)

    return loop.run(work())


def dry_run(model: str | None = None, **arguments: Any) -> DryRun:
    """Count the calls, tokens and dollars that `evaluate` would still pay for. It makes no call."""
    options = read_keywords(model=model, **arguments)

    async def work() -> DryRun:
        async with _prepared(options, dry=True) as system:
            return await count_calls(system)

    return loop.run(work())


@asynccontextmanager
async def _prepared(options: EvalOptions, *, dry: bool) -> AsyncIterator[System]:
    with running_files_once(), closing(Plan(Dataset(options.dataset), options)) as plan:
        async with open_pool(plan.dataset, options.cache_dir, options.max_cost, dry_run=dry) as pool:
            system = await System.prepare(options, plan, pool)
            _check_all_is_used(options, system)
            yield system


def _check_all_is_used(options: EvalOptions, system: System) -> None:
    models = system.resources.models
    if options.batch_api and not any(model.spec.has_batch_api for model in models.values()):
        raise DriftBenchError("--batch-api needs a model of OpenAI or Anthropic, or a server with their batch API.")
    if unused := parse_prices(options.price, models).keys() - models.keys():
        raise DriftBenchError(f"--price is given for the {min(unused)}, and this run has none.")
