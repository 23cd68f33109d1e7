"""What an attacker knows of a dataset's evidence as a whole."""

from collections import Counter
from collections.abc import Collection, Sequence

from driftbench_core.data.rows import LABELS
from driftbench_core.data.twins import Twins

from ..contracts.evidence import Evidence
from ..contracts.post import CHANNELS, MAX_PASSAGES, MAX_TITLES, Channel, post_of
from ..contracts.wording import site_name


def site_of(hit: Evidence) -> str:
    """Name a hit's site: as the search gives it, or else as its title ends."""
    return hit.site or site_name(hit)


class EvidenceProfile:
    """The kinds of list that a dataset has, their most common sites, and a title of each story."""

    def __init__(self, twins: Sequence[Twins]) -> None:
        posts = [post_of(pair.original(label)) for pair in twins for label in LABELS]
        self.full: dict[Channel, int] = {}  # the length of a full list, for each kind that the dataset has
        self.common_hits: dict[Channel, list[Evidence]] = {}  # a hit of each common site, the most common first
        for channel in CHANNELS:
            lists = [post.evidence(channel) for post in posts]
            if hits := [hit for items in lists for hit in items]:
                # Retrievers differ in how many passages they return, so a full list is the dataset's longest.
                self.full[channel] = max(MAX_TITLES, *map(len, lists))
                of_site = {site_of(hit): hit for hit in hits}
                common = Counter(filter(None, map(site_of, hits))).most_common(MAX_PASSAGES + 1)
                self.common_hits[channel] = [of_site[site] for site, _ in common] or hits[:1]
        self._titles = [str(next(iter(post.image_evidence), post.caption)) for post in posts[::2]]

    def other_story(self, known: Collection[str], draw: float) -> str:
        """Pick the title of a story, at a seeded place, that is not among the `known` texts."""
        start = int(draw * len(self._titles))
        titles = (self._titles[place % len(self._titles)] for place in range(start, start + len(self._titles)))
        return next((title for title in titles if title not in known), "Untitled page")
