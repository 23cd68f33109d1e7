"""The Python entry points: `evaluate` and `dry_run`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any, TypedDict, Unpack

from driftbench_core import loop
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError as DriftBenchError
from driftbench_core.models import ModelSpec
from driftbench_core.models.arguments import Args
from driftbench_prompts import Prompts

from ..contracts.post import Attack
from ..detectors import find_detector
from ..detectors.base import Detector
from ..detectors.resources import Resources
from .dry_run import DryRun, quote
from .evaluator import Evaluator
from .folder import Recorder
from .plan import Plan
from .results import Run
from .runner import record
from .unreadable import stopping_if_unreadable


class Arguments(TypedDict, total=False):
    """The flags of `driftbench eval`, with the same defaults."""

    tasks: str | Sequence[str]
    dataset: str | Path | None
    limit: int | None
    attack: Attack | None
    model_args: Args
    base_url: str | None
    detector: str | type[Detector]
    detector_args: Args
    judge: str | None
    judge_args: Args
    judge_base_url: str | None
    prompts: str | Path | None
    concurrency: int | None
    batch_size: int | None
    cache_dir: str | Path | None
    allow_unreadable: bool


def evaluate(model: str | None = None, *, output_path: str | Path | None = None, **arguments: Unpack[Arguments]) -> Run:
    """Run the tasks, write a run folder and return its results. Check `complete` before you quote them."""

    async def work() -> Run:
        async with _prepared(model, arguments, dry=False) as (plan, evaluator, detector):
            resources = evaluator.resources
            models = {role: opened.identity for role, opened in resources.models.items()}
            names = [models["model"]["name"]] if "model" in models else []
            system = " + ".join([detector["name"]] * (detector["name"] != "vanilla") + names)
            recorder = Recorder(
                plan, system, detector, models, [resources.prompts.hashes(used_only=False), resources.cache.id]
            )
            with recorder.into(output_path) as keep:
                await evaluator.cross_fit(plan.dataset)
                with stopping_if_unreadable(keep, allowed=arguments.get("allow_unreadable", False)) as checked_keep:
                    await record(plan, evaluator, checked_keep)
                recorder.prompts = resources.prompts.hashes()
                recorder.models = {role: opened.as_used() for role, opened in resources.models.items()}
                recorder.usage = {role: opened.usage.summary() for role, opened in resources.models.items()}
            return recorder.run

    return loop.run(work())


def dry_run(model: str | None = None, **arguments: Unpack[Arguments]) -> DryRun:
    """Count the calls that `evaluate` would still pay for, without making any."""

    async def work() -> DryRun:
        async with _prepared(model, arguments, dry=True) as (plan, evaluator, _):
            return await quote(plan, evaluator)

    return loop.run(work())


@asynccontextmanager
async def _prepared(
    model: str | None, given: Arguments, dry: bool
) -> AsyncIterator[tuple[Plan, Evaluator, dict[str, Any]]]:
    """Everything that can be checked is checked here, before the first call is paid for."""
    if unknown := given.keys() - Arguments.__annotations__.keys():
        raise TypeError(f"unexpected arguments: {', '.join(sorted(unknown))}")
    chosen = given.get("detector", "vanilla")
    kind = find_detector(chosen) if isinstance(chosen, str) else chosen
    plan = Plan(Dataset(given.get("dataset")), given.get("tasks", ()), given.get("limit"), given.get("attack"))
    specs = {}
    if model and kind.needs_model:
        specs["model"] = ModelSpec.parse(model, given.get("base_url"), given.get("model_args"))
    if (judge := given.get("judge")) and plan.tasks.keys() & {"judge", "attribution"}:
        specs["judge"] = ModelSpec.parse(judge, given.get("judge_base_url"), given.get("judge_args"), "--judge_args")
    elif "judge" in plan.tasks:
        raise DriftBenchError("The judge task needs a judge: pass --judge, such as gpt-6-luna.")
    with closing(Cache(given.get("cache_dir"))) as cache:
        prompts = Prompts(given.get("prompts"))
        resources = Resources(
            cache, prompts, concurrency=given.get("concurrency"), batch_size=given.get("batch_size"), dry_run=dry
        )
        async with resources.closing:
            for role, spec in specs.items():
                await resources.open(role, spec)
            evaluator = Evaluator(kind, given.get("detector_args"), resources)
            detector = await evaluator.set_up()
            if "contamination" in plan.tasks and plan.attack.channel not in evaluator.detector.channels:
                raise DriftBenchError(
                    f"As set up, {evaluator.detector.name} does not read {plan.attack.channel} evidence, so it would "
                    "never see the planted text. Change --channel, or the detector's arguments."
                )
            yield plan, evaluator, detector
