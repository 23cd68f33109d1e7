"""An attack that needs no writer."""

from collections.abc import Sequence

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.twins import Twins

from ..contracts.post import Post
from .base import Context
from .planting import OtherStories, Planting


class Echo(Planting):
    """The caption itself as a title, or a title from another story."""

    standard = True
    order = 6

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> None:
        super().prepare(dataset, twins)
        self._others = OtherStories(twins)

    def text(self, post: Post, context: Context) -> str:
        return post.caption if self.towards == "real" else self._others.title(context, context.random.random())
