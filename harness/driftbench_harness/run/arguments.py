"""The keywords of `evaluate`, and the plan and the models that they name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import ModelSpec
from driftbench_core.models.arguments import Args
from driftbench_core.models.spec import check_key_has_one_server

from ..conditions import Attacks
from ..conditions.contamination import Attack
from ..defences import Defences
from ..detectors.base import Detector
from ..tasks.base import PlanOptions
from .plan import Plan


class Arguments(TypedDict, total=False):
    """The flags of `driftbench eval`, with the same defaults."""

    tasks: str | Sequence[str]
    dataset: str | Path | None
    limit: int | None
    attack: Attack | None
    attacks: Attacks | None
    robust_only: bool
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
    name: str | None
    max_cost: float | None
    price: Args
    precision: float | None
    batch_api: bool
    concurrency: int | None
    batch_size: int | None
    cache_dir: str | Path | None
    allow_unreadable: bool


def plan_of(given: Arguments) -> Plan:
    if unknown := given.keys() - Arguments.__annotations__.keys():
        raise TypeError(f"unexpected arguments: {', '.join(sorted(unknown))}")
    if (precision := given.get("precision")) is not None and not 0 < precision < 50:
        raise DriftBenchError("--precision is in points, between 0 and 50: 2 stands for ±2 points.")
    options = PlanOptions(
        tasks=given.get("tasks", ()),
        limit=given.get("limit"),
        attack=given.get("attack"),
        attacks=given.get("attacks"),
        queries=given.get("queries"),
        has_attacker=bool(given.get("attacker")),
        robust_only=given.get("robust_only", False),
    )
    return Plan(Dataset(given.get("dataset")), options)


def model_specs(model: str | None, given: Arguments, plan: Plan) -> dict[str, ModelSpec]:
    """By role."""
    if "judge" in plan.tasks and not given.get("judge"):
        raise DriftBenchError("The judge task needs a judge: pass --judge, such as gpt-6-luna.")
    if given.get("judge") and not plan.tasks.keys() & {"judge", "attribution"}:
        tasks = ",".join([*plan.tasks, "judge"])
        raise DriftBenchError(f"--judge is for the judge and attribution tasks. Add one, as in --tasks {tasks}.")
    specs = {"model": ModelSpec.parse(model, given.get("base_url"), given.get("model_args"))} if model else {}
    for role, name, url, args in [
        ("judge", given.get("judge"), given.get("judge_base_url"), given.get("judge_args")),
        ("attacker", given.get("attacker"), given.get("attacker_base_url"), given.get("attacker_args")),
    ]:
        if name:
            specs[role] = ModelSpec.parse(name, url, args, f"--{role}_args")
        elif url or args:
            raise DriftBenchError(f"--{role}-base-url and --{role}_args need --{role}.")
    check_key_has_one_server(specs.values())
    return specs
