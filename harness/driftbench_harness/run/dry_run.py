"""A dry run: what an evaluation would still have to pay for."""

from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field

from driftbench_core.models.cost.forecast import Cost

from ..contracts.sample import ORIGINAL, Sample
from .offline import offline
from .runner import run_articles
from .system import System

_QUOTED_BY_OTHERS = 4  # the most replies that a judge's or an attacker's prompt quotes


@dataclass
class DryRun:
    system: str
    posts: int = 0
    cached_calls: int = 0
    calls: int = 0  # still to pay for, and known now
    later_calls: int | None = 0  # the most that may follow from their replies; None if not known
    prompt: str | None = None
    roles: dict[str, Cost] = field(default_factory=dict)
    searches: int = 0
    search_dollars: float = 0
    may_pay_elsewhere: bool = False  # a user's detector asks no model of ours

    @property
    def dollars(self) -> float | None:
        """Give the expected cost. None if a price is not known."""
        amounts = [*(cost.dollars for cost in self.roles.values()), self.search_dollars]
        return None if self.may_pay_elsewhere else total(amounts)

    @property
    def most_dollars(self) -> float | None:
        """Bound the cost. None if a price, or the number of calls or of searches, is not known."""
        if self.searches or self.may_pay_elsewhere:
            return None
        return total(cost.most_dollars for cost in self.roles.values())


def total(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))


async def count_calls(system: System) -> DryRun:
    plan, evaluator, models = system.plan, system.evaluator, system.resources.models
    result, most_calls = DryRun(system.name), evaluator.most_calls
    conditions = {condition.name: condition for condition in plan.conditions}
    examples: dict[bool, str] = {}
    later: Counter[str] = Counter()  # by role
    is_open_ended = False

    def keep(sample: Sample) -> None:
        nonlocal is_open_ended
        exchanges, is_unknown = sample.transcript.exchanges, sample.verdict.status == "failed"
        if sample.condition is None:
            if is_unknown and sample.task == "attribution":
                later.update(plan.tasks[sample.task].later_calls(sample.id, evaluator.tools))
            return
        result.posts += 1
        if exchanges:
            examples.setdefault(sample.condition != ORIGINAL, exchanges[0].prompt)
        if not is_unknown:
            return
        is_open_ended |= bool(evaluator.own_models) and (most_calls is None or evaluator.learns)
        condition = conditions.get(sample.condition)
        verdicts = max(condition.queries, 1) if condition else 1
        made = sum(exchange.stage != "attacker" for exchange in exchanges)
        later["model"] += max((most_calls or 0) * verdicts - made, 0)
        if condition:
            later["attacker"] += max(condition.attacker_calls - (len(exchanges) - made), 0)
        else:
            for task in plan.tasks.values():
                later.update(task.later_calls(sample.id, evaluator.tools))

    guard = offline if system.config.has_users_code else nullcontext
    with guard():  # one post alone, so that no thread of a user's is about to connect when the guard stops the run
        await evaluator.examine(next(plan.posts()))
    with guard():
        await run_articles(plan, evaluator, keep, system.name)
    forecasts = {role: model.forecast for role, model in models.items() if model.forecast}
    result.calls = len(set[str]().union(*(forecast.certain for forecast in forecasts.values())))
    result.cached_calls = sum(model.usage.summary()["calls"] for model in models.values())
    result.later_calls = None if is_open_ended else later.total()
    result.prompt = examples.get(True, examples.get(False))  # one under an attack, where there is one
    result.may_pay_elsewhere = evaluator.may_pay_elsewhere
    if result.later_calls != 0 and forecasts:
        evaluator.assumes_verdicts = True
        for forecast in forecasts.values():
            forecast.use_placeholders()
        with guard():
            await run_articles(plan, evaluator, lambda _: None, "Later stages")
    for role, forecast in forecasts.items():
        quoted = max((evaluator.detector.most_calls or 1) - 1, 0) if role == "model" else _QUOTED_BY_OTHERS
        # A role that a detector opens itself may get any of the detector's calls.
        calls = later[role if role in ("judge", "attacker") else "model"]
        result.roles[role] = forecast.cost(None if is_open_ended else calls, quoted)
    if evaluator.learns and evaluator.detector.needs_model:  # it was not fitted, so none of its calls was seen
        result.roles = {role: cost.unknown() for role, cost in result.roles.items()}
    for service in (service for retriever in system.resources.retrievers for service in retriever.services):
        result.searches += len(service.unpaid)
        result.search_dollars += len(service.unpaid) * service.price
    return result
