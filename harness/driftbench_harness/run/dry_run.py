"""A dry run: what an evaluation would still have to pay for."""

from dataclasses import dataclass

from ..contracts.sample import Sample
from .evaluator import Evaluator
from .plan import Plan
from .runner import record


@dataclass
class DryRun:
    posts: int = 0
    cached_calls: int = 0
    calls: int = 0  # still to pay for, and known now
    later_calls: int | None = 0  # the most that may follow from their replies; None if not known
    prompt: str | None = None


async def quote(plan: Plan, evaluator: Evaluator) -> DryRun:
    result = DryRun()
    examples: dict[bool, str] = {}

    def keep(sample: Sample) -> None:
        if sample.task not in ("detection", "contamination"):
            return
        result.posts += 1
        if sample.transcript.exchanges:
            examples.setdefault(bool(sample.dose), sample.transcript.exchanges[0].prompt)
        if sample.verdict.status != "failed" or result.later_calls is None:
            return
        if evaluator.detector.most_calls is None or (evaluator.learns and evaluator.detector.needs_model):
            result.later_calls = None
            return
        result.later_calls += max(evaluator.detector.most_calls - len(sample.transcript.exchanges), 0)
        if not sample.dose:
            result.later_calls += sum(task.later_calls(sample.id, evaluator) for task in plan.tasks.values())

    await record(plan, evaluator, keep)
    models = evaluator.resources.models.values()
    result.calls = len({key for model in models for key in model.caller.unpaid})
    result.cached_calls = sum(model.usage.summary()["calls"] for model in models)
    result.prompt = examples.get(True, examples.get(False))  # one with planted text, where there is one
    return result
