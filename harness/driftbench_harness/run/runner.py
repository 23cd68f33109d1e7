"""Show a plan's posts to a detector, family by family."""

from collections.abc import Callable

from tqdm import tqdm

from driftbench_core import loop
from driftbench_core.data.rows import Family
from driftbench_core.terminal import printable

from ..contracts.sample import Sample
from .evaluator import Evaluator
from .plan import Plan


async def record(plan: Plan, evaluator: Evaluator, keep: Callable[[Sample], object]) -> None:
    """Only the families being worked on are in memory. Rows that share an image go out together."""

    async def work(family: Family) -> list[Sample]:
        trials = plan.trials(family)
        samples = await loop.together(evaluator.examine(one.row, plan.post(one), one.task, one.dose) for one in trials)
        for trial, sample in zip(trials, samples, strict=True):
            sample.facts |= trial.facts
        clean = {sample.id: sample for sample in samples if not sample.dose}
        for task in plan.tasks.values():
            samples += await task.analyse(family, clean, evaluator)
        progress.update(len(family.rows))
        return samples

    width = 2 * max((model.caller.concurrency for model in evaluator.resources.models.values()), default=8)
    with tqdm(total=len(plan.ids), desc=printable(plan.dataset.manifest.name), unit="row", disable=None) as progress:
        await loop.each(plan.families(), work, lambda samples: list(map(keep, samples)), width)
