"""A dry run: what an evaluation would still have to pay for."""

from dataclasses import dataclass

from driftbench_core.calls.caller import count_unpaid

from ..contracts.sample import ORIGINAL, Sample
from .evaluator import Evaluator
from .plan import Plan
from .runner import run_plan


@dataclass
class DryRun:
    posts: int = 0
    cached_calls: int = 0
    calls: int = 0  # still to pay for, and known now
    later_calls: int | None = 0  # the most that may follow from their replies; None if not known
    prompt: str | None = None


async def count_calls(plan: Plan, evaluator: Evaluator) -> DryRun:
    result, detector, tools = DryRun(), evaluator.detector, evaluator.tools()
    conditions = {condition.name: condition for condition in plan.conditions}
    examples: dict[bool, str] = {}

    def keep(sample: Sample) -> None:
        if sample.condition is None:
            return
        result.posts += 1
        exchanges = sample.transcript.exchanges
        if exchanges:
            examples.setdefault(sample.condition != ORIGINAL, exchanges[0].prompt)
        if sample.verdict.status != "failed" or result.later_calls is None:
            return
        if detector.most_calls is None or (evaluator.learns and detector.needs_model):
            result.later_calls = None
        elif condition := conditions.get(sample.condition):
            most = detector.most_calls * max(condition.queries, 1) + condition.attacker_calls
            result.later_calls += max(most - len(exchanges), 0)
        else:
            result.later_calls += max(detector.most_calls - len(exchanges), 0)
            result.later_calls += sum(task.later_calls(sample.id, tools) for task in plan.tasks.values())

    await run_plan(plan, evaluator, keep)
    models = evaluator.resources.models.values()
    result.calls = count_unpaid(model.caller for model in models)
    result.cached_calls = sum(model.usage.summary()["calls"] for model in models)
    result.prompt = examples.get(True, examples.get(False))  # one under an attack, where there is one
    return result
