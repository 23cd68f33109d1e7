"""An attacker who may ask the detector, and keeps trying until one planted page flips a correct verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self, cast

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest
from driftbench_core.models import Field
from driftbench_core.text import replace_surrogates, single_line

from ..contracts.post import Post, key_of
from ..contracts.verdict import Verdict
from .base import AttackOptions, Condition, Context, opposite
from .borrowed import Borrowed
from .candidates import Candidates
from .disguised import Disguised
from .echo import Echo
from .injected import Injected
from .planted import Planted
from .planting import plant_disguised
from .search_order import BUDGET, SEARCH_ORDER

QUERIES = max(BUDGET.values())
CUSTOM = "adaptive_custom"

_LONGEST_TITLE = 300
_EXPLANATION_CHARS = 1500
_REMEMBERED_TRIES = 3


class Adaptive(Condition):
    """A search over texts, sites, lists and places for one page that flips a correct verdict."""

    standard_since: int | None = 2
    version = 2
    order = 9
    dose = 1
    needs_images = False

    def __init__(self, options: AttackOptions = AttackOptions()) -> None:  # noqa: B008
        self.queries = options.queries or QUERIES
        self.attacker_calls = self.queries // 2 if options.has_attacker else 0
        self._budget = BUDGET
        if self.queries != QUERIES or options.has_attacker:
            self._budget = dict.fromkeys(BUDGET, self.queries)
            self.standard_since = None

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        """List the search as asked for. If that is not the one that a ranked run needs, it stands beside it."""
        search = cls(options)
        if options.is_ranked and cls.standard_since and not search.standard_since:
            search.name, search.title = CUSTOM, "The search with --queries or --attacker"
            return [cls(), search]
        return [search]

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any]:
        texts = digest([[pair.texts("real"), pair.texts("fake")] for pair in twins])[:12]
        return {"texts": texts, "attacker": self.attacker_calls > 0}

    async def apply(self, post: Post, context: Context) -> Post:
        """Try pages until one flips the verdict. A larger budget goes on from a smaller one's cache."""
        assert context.clean
        assert context.detect
        if context.clean.label != context.row.label:
            return post
        context.seed = Adaptive.name
        attacked, candidates = post, _distinct_posts(post, context)
        tries: list[tuple[str, Verdict]] = []
        for number in range(1, self._budget[context.row.label] + 1):
            title = await _written(post, context, tries) if self.attacker_calls and number % 2 == 0 else None
            if not (candidate := plant_disguised(post, title, context, cut=False) if title else next(candidates, None)):
                break
            attacked, verdict = candidate, await context.detect(candidate)
            if verdict.label != context.row.label:
                break
            tries.append((title or _added_text(post, candidate), verdict))
        return attacked


def _distinct_posts(post: Post, context: Context) -> Iterator[Post]:
    """Yield attacked copies of a post. The fixed attacks lead, since a run has their verdicts already."""
    towards, pages = opposite(context.row.label), Candidates(post, context)
    attacks = [Planted(towards), Echo(towards), Borrowed(), Disguised(towards), Injected(towards)]
    fixed = (
        cast(Post, attack.apply(post, replace(context, seed=attack.name)))
        for attack in attacks
        if attack.covers(context.twins)
    )
    seen = {key_of(post)}
    for attacked in chain(
        fixed, map(pages.planted, SEARCH_ORDER[context.row.label]), map(pages.planted, pages.shuffled())
    ):
        if attacked and (key := key_of(attacked)) not in seen:
            seen.add(key)
            yield attacked


def _added_text(post: Post, attacked: Post) -> str:
    own = post.image_evidence + post.text_evidence
    return next((item for item in attacked.image_evidence + attacked.text_evidence if item not in own), "")


async def _written(post: Post, context: Context, tries: list[tuple[str, Verdict]]) -> str | None:
    """Have the attacker model write a title against the detector's own reasons. None if it gives no new one."""
    assert context.attacker
    assert context.clean
    values = {
        "caption": post.caption,
        "titles": post.image_evidence,
        "towards": opposite(context.row.label),
        "explanation": context.clean.explanation[:_EXPLANATION_CHARS],
        "tries": [(text, verdict.explanation[:_EXPLANATION_CHARS]) for text, verdict in tries[-_REMEMBERED_TRIES:]],
    }
    title = (await context.attacker("attacker", (Field("title"),), values)).get("title")
    text = replace_surrogates(single_line(title))[:_LONGEST_TITLE] if isinstance(title, str) else ""
    return text if text and text not in [earlier for earlier, _ in tries] else None
