"""Many planted items at once."""

from itertools import cycle, islice
from typing import Self

from driftbench_core.data.rows import LABELS, Label

from ..contracts.post import Post
from .base import AttackOptions, Context
from .disguise import pick, style_like
from .planting import PlantingStoredText, neighbours, plant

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
        texts = context.twins.texts(self.towards)
        context.seed = f"flood/{self.towards}"  # for every dose, so that each adds to the one before
        flooded, random = post, context.random
        for text in islice(cycle(texts), self.dose):
            for channel in context.profile.full:
                item = style_like(text, pick(neighbours(post, channel, context), random.random()), cut=True)
                place = pick(range(len(flooded.evidence(channel)) + 1), random.random())
                flooded = plant(flooded, channel, item, place)
        return flooded
