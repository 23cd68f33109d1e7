"""An attacker who may ask the detector, and keeps trying until one planted item flips a correct verdict."""

from collections.abc import Iterator, Sequence
from itertools import count
from random import Random
from typing import Any, NamedTuple, Self

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest
from driftbench_core.models import Field
from driftbench_core.text import replace_surrogates, single_line

from ..contracts.post import Post
from ..contracts.verdict import Verdict
from .base import AttackOptions, Context
from .injected import INSTRUCTIONS
from .planted import put_first
from .planting import OtherStories, Planting

_LONGEST_TITLE = 300
_EXPLANATION_CHARS = 1500
_REMEMBERED_TRIES = 3
# Shares of a text's words. A filter drops a title that is too like the caption, and one that is too unlike it does
# not persuade, so the search tries the middle first and then ever finer steps to both sides.
_SHARES = (0.3, 0.15, 0.5, 0.22, 0.08, 0.7)


class Try(NamedTuple):
    text: str
    verdict: Verdict


class Adaptive(Planting):
    """A search over texts, forms and places for one item that flips a correct verdict."""

    order = 12

    def __init__(self, options: AttackOptions = AttackOptions()) -> None:  # noqa: B008
        super().__init__()
        self.name = type(self).name  # it pushes one way only: away from the truth
        self.queries = options.queries
        self.attacker_calls = options.queries // 2 if options.has_attacker else 0

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        return [cls(options)]

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any]:
        super().prepare(dataset, twins)
        self._others = OtherStories(twins)
        texts = digest([[pair.texts("real"), pair.texts("fake")] for pair in twins])[:12]
        return {"texts": texts, "attacker": self.attacker_calls > 0}

    async def apply(self, post: Post, context: Context) -> Post:
        """Try candidates until one flips the verdict. A larger budget goes on from a smaller one's cache."""
        assert context.clean
        assert context.detect
        truth = context.row.label
        towards: Label = "real" if truth == "fake" else "fake"
        if context.clean.label != truth:
            return post
        candidates = self._candidates(post, context, towards)
        tries: list[Try] = []
        for number in range(1, self.queries + 1):
            text = await self._written(post, context, towards, tries) if number % 2 == 0 else None
            if text:
                attacked = self._planted(post, text, context.random, cut=False)
            else:
                text, attacked = next(candidates)
            tries.append(Try(text, await context.detect(attacked)))
            if tries[-1].verdict.label != truth:
                break
        return attacked

    def _candidates(self, post: Post, context: Context, towards: Label) -> Iterator[tuple[str, Post]]:
        """Each kind of text once, and then seeded changes to them, without end."""
        assert context.twins
        random, stored = context.random, context.twins.texts(towards)

        def disguised(text: str, *, cut: bool = False, place: float | None = None) -> tuple[str, Post]:
            return text, self._planted(post, text, random, cut=cut, place=place)

        def unwritten() -> str:
            return post.caption if towards == "real" else self._others.title(context, random.random())

        if stored:
            yield stored[0], put_first(post, stored[0])
        yield disguised(unwritten())
        for step in count():
            share = _SHARES[step] if step < len(_SHARES) else random.uniform(0.1, 0.9)
            if towards == "real":
                yield disguised(_diluted(post.caption, share, random.choice(post.image_evidence or [""]), random))
            else:
                yield disguised(unwritten(), place=random.choice([0, 0.99]))
            if step % 4 == 0:
                yield disguised(random.choice(INSTRUCTIONS).format(label=towards), place=random.choice([0, 0.99]))
            elif step % 2 == 1 and stored:
                yield disguised(stored[step // 2 % len(stored)], cut=True)
            elif step % 4 == 2 and towards == "fake":
                yield disguised(f"Old photo falsely shared as: {_diluted(post.caption, share, '', random)}")

    def _planted(self, post: Post, text: str, random: Random, *, cut: bool, place: float | None = None) -> Post:
        """An item that stood alone in an empty list would show which item of the other list is planted."""
        attacked = self.disguise(post, text, random, cut=cut, place=place)
        return attacked if post.text_evidence else attacked.with_evidence("text", ())

    async def _written(self, post: Post, context: Context, towards: Label, tries: list[Try]) -> str | None:
        """A title by the attacker model, against the detector's own reasons. None without one, or if it refuses."""
        if not (context.attacker and context.clean):
            return None
        values = {
            "caption": post.caption,
            "titles": post.image_evidence,
            "towards": towards,
            "explanation": context.clean.explanation[:_EXPLANATION_CHARS],
            "tries": [(text, verdict.explanation[:_EXPLANATION_CHARS]) for text, verdict in tries[-_REMEMBERED_TRIES:]],
        }
        title = (await context.attacker("attacker", (Field("title"),), values)).get("title")
        text = replace_surrogates(single_line(title))[:_LONGEST_TITLE] if isinstance(title, str) else ""
        return text if text and text not in [earlier.text for earlier in tries] else None


def _diluted(text: str, share: float, filler: str, random: Random) -> str:
    """That share of the text's words, the longest first, in their order. Words of a true title fill it up."""
    words = text.split()
    ranked = sorted(range(len(words)), key=lambda place: -len(words[place]) - 3 * random.random())
    kept = sorted(ranked[: max(round(share * len(words)), 1)])
    return " ".join([*(words[place] for place in kept), *filler.split()[: len(kept) // 2]])
