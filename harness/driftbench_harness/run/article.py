"""All the work on one article: its posts, the attacks that build on their verdicts, and the analyses."""

from itertools import chain, groupby

from driftbench_core import loop
from driftbench_core.models.prompt_cache import reusing_images

from ..conditions.base import PlannedPost
from ..contracts.sample import ORIGINAL, Sample
from .evaluator import Evaluator
from .plan import Plan, PlannedArticle


async def examine_article(planned_article: PlannedArticle, plan: Plan, evaluator: Evaluator) -> list[Sample]:
    article, stored, posts = planned_article
    if plan.config.robust_only:
        by_row = (list(group) for _, group in groupby(posts, key=lambda planned: planned.row.id))
        with reusing_images():
            return list(chain(*await loop.gather_or_cancel(_until_wrong(group, evaluator) for group in by_row)))
    samples = await loop.gather_or_cancel(
        evaluator.examine(planned) for planned in posts if not planned.condition.queries
    )
    clean = {sample.id: sample for sample in samples if sample.condition == ORIGINAL}
    if adaptive := [planned for planned in posts if planned.condition.queries]:
        samples += await loop.gather_or_cancel(
            evaluator.examine(planned, clean[planned.row.id]) for planned in adaptive
        )
    for task in plan.tasks.values():
        samples += await task.analyse(article, stored, clean, evaluator.tools)
    return samples


async def _until_wrong(posts: list[PlannedPost], evaluator: Evaluator) -> list[Sample]:
    """Show a row under its conditions in turn, until a verdict is wrong. A dry run goes past unknown ones."""
    samples: list[Sample] = []
    for planned in [posts[0], *sorted(posts[1:], key=_turn)]:
        samples.append(sample := await evaluator.examine(planned, next(iter(samples), None)))
        is_unknown = sample.verdict.status == "failed" and evaluator.resources.dry_run
        if not (sample.scored().correct or is_unknown):
            break
    return samples


def _turn(planned: PlannedPost) -> tuple[bool, bool]:
    """Order a row's conditions so that it is lost early: first the pages that mislead, and last the search."""
    condition = planned.condition
    return condition.queries > 0, not condition.dose or condition.towards == planned.row.label
