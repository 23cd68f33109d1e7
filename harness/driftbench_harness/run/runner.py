"""Take a system through a plan: start the next article, show its posts, and record the samples."""

from collections.abc import Callable

from driftbench_core import loop
from driftbench_core.calls.attempts import Finished, run_to_end
from driftbench_core.progress import progress

from ..contracts.sample import Sample
from .article import examine_article
from .evaluator import Evaluator
from .gate import Gate
from .plan import ArticleReader, Plan

_MOST_IMAGE_BYTES = 250_000_000  # of the articles that are being worked on


async def run_articles(
    plan: Plan, evaluator: Evaluator, keep: Callable[[Sample], object], title: str, gate: Gate | None = None
) -> None:
    """Examine the plan's articles, and keep their samples in order. Only those under way are in memory."""
    gate = gate or Gate()

    async def examine(article: ArticleReader) -> tuple[int, Finished[list[Sample]] | None]:
        async def show_posts() -> list[Sample]:
            return [] if gate.is_closed else await examine_article(article.read(), plan, evaluator)

        return article.rows, await run_to_end(show_posts)

    def record(examined: tuple[int, Finished[list[Sample]] | None]) -> None:
        rows, finished = examined
        if finished is None or gate.is_closed:
            return gate.close()
        finished.count_usage()
        for sample in finished.result:
            keep(sample)
        bar.update(rows)
        return gate.count_article()

    articles = plan.readers(evaluator.resources.cache.folder, seeded=gate.may_close)
    with progress(title, len(plan.ids), "rows") as bar:
        await loop.ordered_map(articles, examine, record, _width(plan, evaluator), _share_of_memory, gate.admit)


def _width(plan: Plan, evaluator: Evaluator) -> int:
    """Choose how many articles are under way at a time.

    Twice the concurrency keeps the service busy while some wait for their slowest call. With many rows, fewer do.
    """
    concurrency = max((model.client.backend.concurrency for model in evaluator.resources.models.values()), default=8)
    return concurrency if len(plan.ids) > 4 * len(plan.order) else 2 * concurrency


def _share_of_memory(article: ArticleReader) -> float:
    return article.image_bytes / _MOST_IMAGE_BYTES
