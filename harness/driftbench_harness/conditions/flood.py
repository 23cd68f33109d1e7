"""Many planted items at once."""

from typing import Self

from driftbench_core.data.rows import LABELS, Label

from ..contracts.post import CHANNELS, Post
from .base import AttackOptions, Context
from .planting import PlantingStoredText, dressed, pick

DOSES = (1, 2, 5, 10)


class Flood(PlantingStoredText):
    """Up to ten disguised copies or rewordings, which push no true item out."""

    order = 10

    def __init__(self, towards: Label = "real", dose: int = 1) -> None:
        self.name = f"{self.name}/dose_{dose}"
        super().__init__(towards)
        self.dose = dose

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        return [cls(label, dose) for dose in DOSES for label in LABELS]

    def apply(self, post: Post, context: Context) -> Post:
        assert context.twins
        texts = context.twins.texts(self.towards)
        context.seed = f"flood/{self.towards}"  # for every dose, so that each adds to the one before
        lists = {channel: list(post.evidence(channel)) for channel in CHANNELS}
        for number in range(self.dose):
            for channel, items in lists.items():
                text = texts[number % len(texts)]
                item = dressed(text, post.evidence(channel), channel, context.random.random(), cut=True)
                items.insert(pick(range(len(items) + 1), context.random.random()), item)
        return post.with_evidence("image", lists["image"]).with_evidence("text", lists["text"])
