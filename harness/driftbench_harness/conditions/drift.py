"""Generative drift: the image redrawn, the caption reworded, or both."""

from driftbench_core.data.twins import Twins

from ..contracts.post import Post, post_of
from .base import Condition, Context


class Drifted(Condition):
    is_base = True
    standard_since = 1
    redrawn = reworded = False

    def covers(self, twins: Twins) -> bool:
        return twins.varied("real", redrawn=self.redrawn, reworded=self.reworded) is not None

    def apply(self, post: Post, context: Context) -> Post:
        row = context.twins.varied(context.row.label, redrawn=self.redrawn, reworded=self.reworded)
        assert row
        return post_of(row)


class Redrawn(Drifted):
    """The image is redrawn, and has the evidence that its search then finds."""

    order = 1
    redrawn = True
    needs = "redrawn images, which `driftbench build generate` makes"


class Reworded(Drifted):
    """The caption is reworded, and has the evidence that its search then finds."""

    order = 2
    reworded = True
    needs_images = False
    needs = "reworded captions, which `driftbench build generate` makes"


class RedrawnReworded(Drifted):
    """The image is redrawn and the caption reworded."""

    order = 3
    redrawn = reworded = True
    needs = "redrawn images or reworded captions, which `driftbench build generate` makes"
