"""Find out whether a detector's verdicts depend on the posts that it was shown before.

Such a detector can compare the copies of a post, or count its calls, which tells it what no reader of one post knows.
"""

import heapq
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from itertools import count, islice, zip_longest
from typing import NamedTuple

from driftbench_core.calls.failures import NotCached
from driftbench_core.data.rows import Row
from driftbench_core.files import digest

from ..contracts.post import Post
from ..contracts.sample import ROUNDING
from ..contracts.verdict import Verdict
from .snapshot import Snapshot

POSTS = 256
_ROUNDS = 8  # each puts the state back, which may make a detector load its weights again


class Shown(NamedTuple):
    draw: str
    number: int  # so that two equal draws need no further comparison
    row_id: str
    article_id: str
    post: Post
    verdict: Verdict


class MemoryCheck:
    """Keeps a seeded sample of a run's posts, and shows them again to the code as it was before the run."""

    def __init__(self, objects: Sequence[object]) -> None:
        self._sample: list[Shown] = []
        self._numbers = count()
        self._snapshot = Snapshot(objects)

    def offer(self, row: Row, post: Post, verdict: Verdict) -> None:
        draw = digest(row.id, post.caption, post.image_evidence, post.text_evidence)
        heapq.heappush(self._sample, Shown(draw, next(self._numbers), row.id, row.article_id, post, verdict))
        if len(self._sample) > POSTS:
            heapq.heappop(self._sample)

    async def finds_other_verdict(self, detect: Callable[[str, Post], Awaitable[Verdict]]) -> bool:
        """Show the sample in rounds, each with at most one post of an article."""

        async def differs(shown: Shown) -> bool:
            try:
                return _differ(shown.verdict, await detect(shown.row_id, shown.post))
            except NotCached:  # it wrote another prompt
                return True
            except Exception:  # a failure is no other verdict
                return False

        by_article = defaultdict(list)
        for shown in sorted(self._sample):
            by_article[shown.article_id].append(shown)
        for posts in islice(zip_longest(*by_article.values()), _ROUNDS):
            with self._snapshot.restored():
                for shown in filter(None, posts):
                    if await differs(shown):
                        return True
        return False


def _differ(first: Verdict, second: Verdict) -> bool:
    """Tell whether the labels differ, unless rounding carried a probability across the threshold."""
    if first.probability is None or second.probability is None:
        return first.label != second.label
    return first.label != second.label and not 0 < abs(first.probability - second.probability) <= ROUNDING
