"""Attribution's two swaps, which cross a variant with its original."""

from dataclasses import replace

from driftbench_core.data.rows import seed_of

from ..contracts.post import Post
from .base import Condition, Context


class VariedContent(Condition):
    """The variant's image and caption with the original's evidence."""

    task = "attribution"

    def apply(self, post: Post, context: Context) -> Post:
        return replace(context.stored[seed_of(context.row.id)], caption=post.caption, image=post.image)


class DriftedEvidence(Condition):
    """The original's image and caption with the variant's evidence."""

    task = "attribution"

    def apply(self, post: Post, context: Context) -> Post:
        original = context.stored[seed_of(context.row.id)]
        return replace(post, caption=original.caption, image=original.image)
