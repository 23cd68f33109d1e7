"""The Python entry points: `evaluate` and `dry_run`."""

import json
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
from driftbench_core.secrets import hidden
from driftbench_prompts import Prompts

from ..conditions import Attacks
from ..conditions.contamination import Attack
from ..defences import STANDARD, Defences, find_defences
from ..defences.base import Chain
from ..detectors import find_detector
from ..detectors.base import Detector
from ..resources import Resources
from ..tasks.base import PlanOptions
from .dry_run import DryRun, count_calls
from .evaluator import Evaluator
from .folder import open_run_folder
from .plan import Plan
from .results import DatasetInfo, Run, RunConfig, run_id
from .runner import run_plan
from .unreadable import stopping_if_unreadable


class Arguments(TypedDict, total=False):
    """The flags of `driftbench eval`, with the same defaults."""

    tasks: str | Sequence[str]
    dataset: str | Path | None
    limit: int | None
    attack: Attack | None
    attacks: Attacks | None
    queries: int | None
    attacker: str | None
    attacker_args: Args
    attacker_base_url: str | None
    model_args: Args
    base_url: str | None
    detector: str | type[Detector]
    detector_args: Args
    defence: Defences | None
    defense: Defences | None
    train_dataset: str | Path | None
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
        async with _prepared(model, arguments, dry=False) as (plan, evaluator, config, train):
            resources, models = evaluator.resources, evaluator.resources.models
            system = _system_name(config)
            identifier = run_id(plan.dataset, config, _inputs(resources, evaluator.detector))
            with open_run_folder(output_path, system, identifier, plan.config) as folder:
                fitting_notes = await evaluator.fit(plan.dataset, train)
                with stopping_if_unreadable(folder.add, allowed=arguments.get("allow_unreadable", False)) as keep:
                    await run_plan(plan, evaluator, keep)
                as_used = {role: opened.as_used() for role, opened in models.items()}
                usage = {role: opened.usage.summary() for role, opened in models.items()}
                run = Run.scored(
                    folder.outcomes,
                    plan.dataset,
                    config.model_copy(update={"models": as_used}),
                    run_id=identifier,
                    system=system,
                    prompts=resources.prompts.hashes(),
                    usage=usage,
                    notes=plan.notes + fitting_notes + _mixed_parameters(usage) + folder.errors,
                )
                return folder.commit(run)

    return loop.run(work())


def dry_run(model: str | None = None, **arguments: Unpack[Arguments]) -> DryRun:
    """Count the calls that `evaluate` would still pay for, without making any."""

    async def work() -> DryRun:
        async with _prepared(model, arguments, dry=True) as (plan, evaluator, *_):
            return await count_calls(plan, evaluator)

    return loop.run(work())


@asynccontextmanager
async def _prepared(
    model: str | None, given: Arguments, dry: bool
) -> AsyncIterator[tuple[Plan, Evaluator, RunConfig, Dataset | None]]:
    """Everything that can be checked is checked here, before the first call is paid for."""
    if unknown := given.keys() - Arguments.__annotations__.keys():
        raise TypeError(f"unexpected arguments: {', '.join(sorted(unknown))}")
    chosen = given.get("detector", "vanilla")
    kind = find_detector(chosen) if isinstance(chosen, str) else chosen
    defences = find_defences(given.get("defence") or given.get("defense") or ())
    train = Dataset(given["train_dataset"]) if given.get("train_dataset") else None
    if train and kind.fit is Detector.fit:
        raise DriftBenchError(f"--train-dataset is for a detector that learns, and {kind.__name__} has no fit method.")
    options = PlanOptions(
        tasks=given.get("tasks", ()),
        limit=given.get("limit"),
        attack=given.get("attack"),
        attacks=given.get("attacks"),
        queries=given.get("queries"),
        has_attacker=bool(given.get("attacker")),
    )
    plan = Plan(Dataset(given.get("dataset")), options)
    specs = _model_specs(model if kind.needs_model else None, given, plan)
    with closing(Cache(given.get("cache_dir"))) as cache:
        sizes = {"concurrency": given.get("concurrency"), "batch_size": given.get("batch_size")}
        resources = Resources(cache, Prompts(given.get("prompts")), **sizes, dry_run=dry)
        async with resources.closing:
            for role, spec in specs.items():
                await resources.open(role, spec)
            evaluator = Evaluator(kind, given.get("detector_args"), resources, Chain(defences, resources))
            config = RunConfig(
                **dict(plan.config),
                detector=await evaluator.set_up(),
                defences=await evaluator.chain.set_up(),
                trained_on=DatasetInfo.of(train) if train else None,
                models={role: opened.identity for role, opened in resources.models.items()},
            )
            planted_in = {channel for condition in plan.conditions for channel in condition.channels}
            if unread := planted_in - set(evaluator.detector.channels):
                raise DriftBenchError(
                    f"As set up, {evaluator.detector.name} does not read {min(unread)} evidence, so it would "
                    "never see the planted text. Change --channel, or the detector's arguments."
                )
            yield plan, evaluator, config, train


def _model_specs(model: str | None, given: Arguments, plan: Plan) -> dict[str, ModelSpec]:
    specs = {}
    if model:
        specs["model"] = ModelSpec.parse(model, given.get("base_url"), given.get("model_args"))
    if (judge := given.get("judge")) and plan.tasks.keys() & {"judge", "attribution"}:
        specs["judge"] = ModelSpec.parse(judge, given.get("judge_base_url"), given.get("judge_args"), "--judge_args")
    elif "judge" in plan.tasks:
        raise DriftBenchError("The judge task needs a judge: pass --judge, such as gpt-6-luna.")
    if attacker := given.get("attacker"):
        url, args = given.get("attacker_base_url"), given.get("attacker_args")
        specs["attacker"] = ModelSpec.parse(attacker, url, args, "--attacker_args")
    return specs


def _system_name(config: RunConfig) -> str:
    parts = [(config.detector or {})["name"], *([config.models["model"]["name"]] if "model" in config.models else [])]
    name = " + ".join(parts[1:] if parts[0] == "vanilla" else parts)
    defences = [one["name"] for one in config.defences]
    return f"{name} with {'standard defence' if defences == [*STANDARD] else ', '.join(defences)}" if defences else name


def _inputs(resources: Resources, detector: Detector) -> list[object]:
    """Another cache may hold other replies, so it makes another run, as other prompts do."""
    prompts = resources.prompts.hashes(used_only=False)
    if "attacker" not in resources.models:
        del prompts["attacker"]
    options = detector.options.model_dump(mode="json")
    # An option that is named like a secret is not recorded, but its value still makes another run.
    return [prompts, resources.cache.id, *([options] if hidden(options) != options else [])]


def _mixed_parameters(usage: dict[str, dict[str, Any]]) -> list[str]:
    return [
        f"The {role}'s replies were not all sent with the same parameters: "
        + "; ".join(f"{one['calls']:,} with {json.dumps(one['parameters'])}" for one in used["sent"])
        for role, used in usage.items()
        if len(used["sent"]) > 1
    ]
