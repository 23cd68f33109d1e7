"""Run a study's systems side by side, and compare them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from driftbench_core import loop
from driftbench_core.calls.ledger import Ledger
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest, write_text
from driftbench_core.terminal import warn

from ..comparison.comparison import Comparison
from ..comparison.files import write_comparison
from ..pool import Pool, open_pool
from ..run.dry_run import DryRun, count_calls
from ..run.gate import Gate, Pace
from ..run.plan import Plan
from ..run.results import RUNS_FOLDER, Run
from ..run.system import System
from ..user_code import running_files_once
from .study_file import StudyFile
from .systems import list_systems

_ACCOUNT = ".account"  # lists the accounts that the study has used, so that the cap holds however the file changes


@dataclass
class Study:
    folder: Path
    max_cost: float | None = None
    runs: list[Run] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # what stopped a system, by its name
    comparison: Comparison | None = None
    spent: float | None = None  # under the cap, earlier commands included

    @property
    def complete(self) -> bool:
        return not self.failures and all(run.complete for run in self.runs)


def study(file: str | Path, **overrides: Any) -> Study:
    """Run what a study's file lists. Keywords override the file's keys. Check `complete` before you quote it."""
    settings = StudyFile.read(Path(file), overrides)
    result = Study(settings.options.output_path or RUNS_FOLDER / Path(file).stem, settings.options.max_cost)

    async def work() -> Dataset | None:
        async with _prepared(settings, result.failures, dry=False) as (pool, systems):
            if result.max_cost is not None and systems:
                _add_earlier_accounts(pool.ledger, Path(file), result.folder)
            await _run_all(systems, result)
            result.spent = None if result.max_cost is None else pool.ledger.spent
        return systems[0].plan.dataset if systems else None

    dataset = loop.run(work())
    if result.runs:
        result.comparison = Comparison(result.runs)
        write_comparison(result.comparison, result.folder, dataset)
    return result


def dry_study(file: str | Path, **overrides: Any) -> tuple[list[DryRun], dict[str, str]]:
    """Count each system's calls, and name what would stop the others."""
    settings, failures = StudyFile.read(Path(file), overrides), dict[str, str]()

    async def work() -> list[DryRun]:
        counted = []
        async with _prepared(settings, failures, dry=True) as (_, systems):
            for system in systems:
                with _failing_alone(system.name, failures):
                    counted.append(await count_calls(system))
        return counted

    return loop.run(work()), failures


@asynccontextmanager
async def _prepared(
    settings: StudyFile, failures: dict[str, str], *, dry: bool
) -> AsyncIterator[tuple[Pool, list[System]]]:
    options = settings.options
    with running_files_once():
        listed = list(list_systems(settings))  # first, so that a wrong name is refused before a dataset is downloaded
        with closing(Plan(Dataset(options.dataset), options)) as plan:
            async with open_pool(plan.dataset, options.cache_dir, options.max_cost, dry_run=dry) as pool:
                systems: dict[str, System] = {}
                for entry in listed:
                    with _failing_alone(str(entry), failures):
                        system = await System.prepare(entry.options, plan, pool, entry.model_name)
                        systems.setdefault(system.run_id, system)  # a system that is listed twice runs once
                yield pool, list(systems.values())


@contextmanager
def _failing_alone(name: str, failures: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (DriftBenchError, OSError) as error:
        if (cause := explain(error)) not in failures.values():
            warn(f"{name} has stopped; the others go on. {cause}")
        failures[name] = cause


def _add_earlier_accounts(ledger: Ledger, file: Path, folder: Path) -> None:
    """Count the models that the study has dropped too. A cache of format 3 has one account, named by the file."""
    listed = folder / _ACCOUNT
    ledger.accounts |= {digest(str(file.resolve())), *(listed.read_text().split() if listed.is_file() else ())}
    write_text(listed, "\n".join(sorted(ledger.accounts)))


async def _run_all(systems: list[System], result: Study) -> None:
    pace = Pace()
    gates = {system.run_id: Gate(system.resources, pace) for system in systems}
    runs: dict[str, Run] = {}
    local_turn = asyncio.Lock()

    async def run(system: System) -> None:
        with _failing_alone(system.name, result.failures):
            runs[system.run_id] = await system.run(gates[system.run_id], None, result.folder)

    async def run_local(group: list[System]) -> None:
        async with local_turn:
            await loop.gather_or_cancel(map(run, group))
            for system in group:
                await system.resources.models["model"].client.backend.close()

    # Local models take turns, since two may not fit in memory. One with a paid judge must keep pace with the others.
    local, others = defaultdict(list), []
    for system in systems:
        model = system.resources.models.get("model")
        if model and model.spec.provider == "hf" and not gates[system.run_id].is_paced:
            local[model.spec.name].append(system)
        else:
            others.append(system)
    await loop.gather_or_cancel([*map(run, others), *map(run_local, local.values())])
    result.runs = [runs[system.run_id] for system in systems if system.run_id in runs]
