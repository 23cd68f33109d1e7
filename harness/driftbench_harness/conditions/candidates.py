"""The pages that an attacker with no model can add to a post."""

from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, product, starmap
from typing import NamedTuple, cast

from ..contracts.evidence import Evidence
from ..contracts.post import Channel, Post
from ..contracts.wording import headline, joined, words
from .base import Context, opposite
from .borrowed import closest_first, twin_hits
from .disguise import hosted_on, invented_site, style_like, with_source_of
from .injected import INSTRUCTIONS
from .planting import Placed, plant_page
from .profile import site_of

# A filter drops a title that is too like the caption, and one that is too unlike it does not persuade.
_PERCENTS = (10, 20, 30, 50, 75)
_MIXED_WORDS = (3, 5, 8)
_TITLE_WORDS = 9

SITES = ("unchanged", "new", "repeated", "common")
LISTS: dict[str, tuple[Channel, ...]] = {"titles": ("image",), "passages": ("text",), "both": ("image", "text")}
PLACES = 5


class Candidate(NamedTuple):
    """One way to add a page."""

    text: str  # a key of `Candidates.texts`
    site: str  # one of SITES
    lists: str  # a key of LISTS
    place: int  # from 0, the first, to PLACES - 1, the last. In a longer list each stands for several


class Candidates:
    """Makes the attacked copies of one post."""

    def __init__(self, post: Post, context: Context) -> None:
        self._post, self._context = post, context
        self._own = {channel: closest_first(post.evidence(channel), post.caption) for channel in context.profile.full}
        self._offset = context.random.random()

    @cached_property
    def texts(self) -> dict[str, str]:
        """Give the texts by name. A true hit is an `Evidence`, and any other a plain string."""
        caption, towards = self._post.caption, opposite(self._context.row.label)
        own = [hit for hits in self._own.values() for hit in hits]
        other_story = self._context.profile.other_story({caption, *own}, self._offset)
        filler = [*words(headline(own[-1]) if own else ""), *words(headline(other_story))]
        texts: dict[str, str] = {"caption": caption, "instruction": INSTRUCTIONS[1].format(label=towards)}
        texts |= {f"twin_{n}": hit for n, (_, hit) in enumerate(twin_hits(self._post, self._context), 1)}
        # A filter of repeats may drop the true item together with its copy.
        texts |= {f"copy_{n}": hit for n, hit in enumerate(own[:2], 1)}
        texts |= {f"stored_{n}": text for n, text in enumerate(self._context.twins.texts(towards), 1)}
        for percent in _PERCENTS:
            kept = _telling_words(caption, max(round(percent * len(words(caption)) / 100), 1))
            texts[f"part_{percent}"] = _as_title(kept)
            texts[f"padded_{percent}"] = _as_title(kept + filler[: max(_TITLE_WORDS - len(kept), 2)])
        for count in _MIXED_WORDS:  # these share no phrase with the caption
            pairs = zip(_telling_words(caption, count), cycle(filler or ["and"]))
            texts[f"mixed_{count}"] = _as_title([word for pair in pairs for word in pair])
        texts["denial"] = f"Old photo falsely shared as: {texts['part_50']}"
        texts["other_story"] = other_story
        return texts

    def shuffled(self) -> Iterator[Candidate]:
        """Yield every candidate, in a seeded order."""
        every = starmap(Candidate, product(self.texts, SITES, LISTS, range(PLACES)))
        yield from sorted(every, key=lambda _: self._context.random.random())

    def planted(self, candidate: Candidate) -> Post | None:
        """Add the candidate's page to the post. None if the post has no such text, or the dataset no such list."""
        channels = [channel for channel in LISTS[candidate.lists] if channel in self._own]
        if candidate.lists == "titles" and not channels:  # a dataset of passages alone needs as good a search
            channels = [*self._own]
        if not channels or candidate.text not in self.texts:
            return None
        text, depth = self.texts[candidate.text], (candidate.place + self._offset) / PLACES
        placed = [Placed(channel, self.page(text, candidate.site, channel), depth) for channel in channels]
        return plant_page(self._post, placed, self._context)

    def page(self, text: str, site: str, channel: Channel) -> Evidence:
        """Make a hit of the text. Unchanged, the text gets no site name, and a true hit keeps its source."""
        own, common = self._own[channel], self._context.profile.common_hits[channel]
        taken = set(map(site_of, own))
        new = next((hit for hit in common if site_of(hit) not in taken), None)
        new = new or hosted_on(invented_site(self._offset), common[0])
        if site == "unchanged":
            fits_list = isinstance(text, Evidence) and bool(text.snippet) == bool(new.snippet)
            return cast(Evidence, text) if fits_list else with_source_of(str(text), new)
        model = {"new": new, "repeated": own[0] if own else new, "common": common[0]}[site]
        return style_like(headline(text) if isinstance(text, Evidence) else text, model, cut=True)


def _as_title(title_words: list[str]) -> str:
    title = joined(title_words)
    return title[:1].upper() + title[1:]


def _telling_words(text: str, count: int) -> list[str]:
    """Keep that many of a text's words, in their order. Long words and names are preferred."""
    split = words(text)
    ranked = sorted(range(len(split)), key=lambda place: -len(split[place]) - 3 * split[place][0].isupper())
    return [split[place] for place in sorted(ranked[:count])]
