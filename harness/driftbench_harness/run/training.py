"""The labelled posts that a detector learns from, as its defences leave them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from driftbench_core import loop
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label, label_of
from driftbench_core.data.twins import twin_ids
from driftbench_core.errors import DriftBenchError
from driftbench_core.progress import progress

from ..conditions.base import PlannedPost
from ..contracts.faults import stopping_run
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL
from ..defences.chain import DefenceChain
from ..options import PlanOptions
from .plan import Plan, PlannedArticle

VARIANTS = "variants"
_ARTICLES_AT_A_TIME = 32


class TrainingPost(NamedTuple):
    row_id: str
    post: Post  # without its image, if that is a stored row's
    image_of: str | None  # that row's id


@dataclass(frozen=True)
class Examples:
    """`(post, label)` pairs. Their images are read from disk on each pass, so that they never pile up."""

    dataset: Dataset
    examples: Sequence[TrainingPost]

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[tuple[Post, Label]]:
        by_image: dict[str | None, list[TrainingPost]] = defaultdict(list)
        for example in self.examples:
            by_image[example.image_of].append(example)
        with progress("Fitting", len(self), "posts", leave=False) as bar:
            for example in by_image.pop(None, []):
                yield example.post, label_of(example.row_id)
                bar.update()
            for row in self.dataset.rows({row_id for row_id in by_image if row_id}):
                for example in by_image[row.id]:
                    yield replace(example.post, image=row.image), label_of(example.row_id)
                    bar.update()

    def of_rows(self, ids: Collection[str]) -> Examples:
        return replace(self, examples=[example for example in self.examples if example.row_id in ids])


def attacks_among(trains_on: Sequence[str]) -> list[str]:
    return [name for name in trains_on if name not in (ORIGINAL, VARIANTS)]


async def training_examples(dataset: Dataset, trains_on: Sequence[str], chain: DefenceChain) -> Examples:
    """Collect the posts that `trains_on` names. Attacks apply to twins, so a dataset without any gives none."""
    attacks = attacks_among(trains_on)
    is_attacked = bool(attacks and twin_ids(dataset))
    with_attacks = PlanOptions("detection,robustness", attacks=attacks, partial_twins=True, searches=False)
    plan = Plan(dataset, with_attacks if is_attacked else PlanOptions("detection"))
    if asking := [condition.name for condition in plan.conditions if condition.queries]:
        raise DriftBenchError(f"A detector cannot train on {asking[0]}, which needs it fitted already.")
    examples: list[TrainingPost] = []

    def is_wanted(planned: PlannedPost) -> bool:
        return planned.condition.name != ORIGINAL or (VARIANTS if planned.row.parent_id else ORIGINAL) in trains_on

    async def shown(planned: PlannedPost) -> list[TrainingPost]:
        post, _ = await chain.apply((await planned.edit()).post)
        stored = planned.context.stored
        source = next((row_id for row_id in stored if post.image and stored[row_id].image == post.image), None)
        parts = dict.fromkeys(chain.parts(replace(post, image=None) if source else post))
        return [TrainingPost(planned.row.id, part, source) for part in parts]

    async def work(article: PlannedArticle) -> list[TrainingPost]:
        bar.update(len(article.stored))
        by_post = await loop.gather_or_cancel(map(shown, filter(is_wanted, article.posts)))
        return [example for parts in by_post for example in parts]

    with (
        stopping_run("Preparing the training posts"),
        progress("Training posts", len(plan.ids), "rows", leave=False) as bar,
    ):
        await loop.ordered_map(plan.articles(), work, examples.extend, _ARTICLES_AT_A_TIME)
    return Examples(dataset, examples)
