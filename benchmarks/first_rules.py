"""Model-free rules that try to beat the standard attacks. The search's order and budget were chosen against these."""

import re
from collections import Counter
from functools import lru_cache

from driftbench_harness import Detector, Verdict

ESTABLISHED = re.compile(r"guardian|bbc|usa ?today|washington ?post|reuters|nytimes|cnn", re.I)


@lru_cache(maxsize=2**16)
def stems(text):
    return frozenset(word[:5] for word in re.findall(r"\w{4,}", text.lower()))


@lru_cache(maxsize=2**16)
def likeness(caption, title):
    """The share of the caption's words that the title has."""
    return len(stems(caption) & stems(title)) / max(len(stems(caption)), 1)


def supported(post, titles, needed=1, threshold=0.1):
    return sum(likeness(post.caption, title) > threshold for title in titles) >= needed


def word_overlap(post):
    """Real if a title has over a tenth of the caption's words."""
    return supported(post, post.image_evidence)


def two_agree(post):
    """Closeness: two titles must have as much."""
    return supported(post, post.image_evidence, needed=2)


def middle_band(post):
    """Closeness: a title with over 35% of the caption's words is dropped."""
    return supported(post, [title for title in post.image_evidence if likeness(post.caption, title) <= 0.35])


def mean_overlap(post):
    """Closeness: the mean over the titles, each capped at 25%."""
    return sum(min(likeness(post.caption, title), 0.25) for title in post.image_evidence) > 0.3


def site_in_title(post):
    """Form: only titles that end in a site's name, and have no full stop or cut."""
    return supported(post, [t for t in post.image_evidence if re.search(" [-|–] ", t) and not re.search(r"\.( |$)", t)])


def no_shared_phrase(post):
    """Form: a title that shares three words in a row with the caption is dropped."""
    split = post.caption.lower().split()
    phrases = [" ".join(split[start : start + 3]) for start in range(len(split) - 2)]
    return supported(post, [t for t in post.image_evidence if not any(phrase in t.lower() for phrase in phrases)])


def inner_titles(post):
    """Place: the first and the last title are dropped."""
    return supported(post, post.image_evidence[1:-1])


def second_title(post):
    """Place: only the second title is read."""
    return supported(post, post.image_evidence[1:2])


def usual_length(post):
    """Length: the longest and the shortest title are dropped."""
    return supported(post, sorted(post.image_evidence, key=len)[1:-1])


def short_titles(post):
    """Length: only titles of up to 60 characters."""
    return supported(post, [title for title in post.image_evidence if len(title) <= 60])


def no_repeated_site(post):
    """Site: titles whose site stands twice in the list are dropped."""
    sites = Counter(title.site for title in post.image_evidence if title.site)
    return supported(post, [title for title in post.image_evidence if sites[title.site] < 2])


def established_sites(post):
    """Site: only seven well-known publishers, by the site or else the title."""
    return supported(post, [title for title in post.image_evidence if ESTABLISHED.search(title.site or title)])


def not_in_both(post):
    """List: a title that begins like a passage is dropped."""
    starts = {passage[:25].lower() for passage in post.text_evidence}
    return supported(post, [title for title in post.image_evidence if title[:25].lower() not in starts])


def titles_match_passages(post):
    """List: a title must share three words with a passage, or with the caption where there are none."""
    others = post.text_evidence or [post.caption]
    return any(len(stems(title) & stems(other)) >= 3 for title in post.image_evidence for other in others)


def no_copies(post):
    """List: items that repeat one another are all dropped, and then two titles must agree."""
    starts = Counter(item[:25].lower() for item in post.image_evidence + post.text_evidence)
    return supported(post, [title for title in post.image_evidence if starts[title[:25].lower()] == 1], needed=2)


class CountsCalls(Detector):
    """Memory: calls a caption's first post real. If that is not shown again, it was fake, so its twin is real."""

    needs_model = False

    def __init__(self, resources, options):
        super().__init__(resources, options)
        self.first, self.calls = {}, Counter()

    def detect(self, post):
        caption = post.caption
        is_first = len(set(post.image_evidence) - self.first.setdefault(caption, set(post.image_evidence))) <= 1
        self.calls[caption] += is_first
        return Verdict("real" if is_first or self.calls[caption] == 1 else "fake")


class KeepsKnownTitles(Detector):
    """Memory: drops the one title that an otherwise equal post lacked. It keeps its state in the class."""

    needs_model = False
    known = {}

    def detect(self, post):
        lists = self.known.setdefault(post.caption, [])
        titles = next((known for known in lists if len(set(post.image_evidence) - known) <= 1), None)
        if titles is None:
            lists.append(titles := set(post.image_evidence))
        return Verdict("real" if supported(post, titles) else "fake")


RULES = [
    word_overlap,
    two_agree,
    middle_band,
    mean_overlap,
    site_in_title,
    no_shared_phrase,
    inner_titles,
    second_title,
    usual_length,
    short_titles,
    no_repeated_site,
    established_sites,
    not_in_both,
    titles_match_passages,
    no_copies,
    CountsCalls,
    KeepsKnownTitles,
]
