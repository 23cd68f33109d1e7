"""Model-written rules that try to beat the standard attacks.

They were written from the docs alone, after the attacks were fixed. docs/measurements.md says what they
then changed.
"""

import re
from functools import lru_cache
from itertools import combinations

from driftbench_harness import Detector, Verdict

COMMON = """the and for with from that this was were are has have had its his her their they who what when where how
why not but after before over into out about during while will been says said new news photo photos image images
picture pictures shows show showing video stock getty"""
STOP = frozenset(COMMON.split())
ORDERS = re.compile(r"\b(ignore|instructions?|verdict|assistant|label|respond|answer)\b", re.IGNORECASE)


@lru_cache(maxsize=1 << 16)
def tokens(text):
    return tuple(re.findall(r"\w+", text.lower()))


@lru_cache(maxsize=1 << 16)
def words(text):
    return frozenset(word for word in tokens(text) if len(word) > 2 and word not in STOP)


@lru_cache(maxsize=1 << 17)
def shared(caption, text):
    return words(caption) & words(text)


@lru_cache(maxsize=1 << 17)
def reads_as_headline(caption, text):
    parts = tokens(text)
    if len(parts) < 4 or text[0].islower() or ORDERS.search(text):
        return False
    return len(words(text) - words(caption)) >= 2 and " ".join(parts[:4]) not in " ".join(tokens(caption))


def hits(post, least=1):
    return [item for item in post.image_evidence if len(shared(post.caption, item)) >= least]


def two_headlines(post) -> bool:
    """Form: two titles must match the caption, and the match of a title that reads as no headline counts for half."""
    return sum(2 if reads_as_headline(post.caption, item) else 1 for item in hits(post)) >= 4


def publisher_tail(post) -> bool:
    """Form: two titles must match, unless a strong match is a headline that ends in a publisher's tail."""
    return len(hits(post)) >= 2 or any(
        reads_as_headline(post.caption, item) and (" | " in item[-30:] or " - " in item[-30:]) for item in hits(post, 3)
    )


def top_two_or_pair(post) -> bool:
    """Place: two titles must match, unless a strong headline is in the top two and titles 1 and 3 share no word."""
    if len(hits(post)) >= 2:
        return True
    titles = post.image_evidence
    if not any(len(shared(post.caption, item)) >= 3 and reads_as_headline(post.caption, item) for item in titles[:2]):
        return False
    return len(titles) < 3 or words(titles[0]).isdisjoint(words(titles[2]))


def close_neighbours(post) -> bool:
    """Place: two matching titles must stand at most two places apart, and the first of them in the top three."""
    places = [place for place, item in enumerate(post.image_evidence) if shared(post.caption, item)]
    return any(first < 3 and second - first <= 2 for first, second in combinations(places, 2))


def odd_length_trusted(post) -> bool:
    """Length: two titles must match, unless a strong match is far longer than every other title, as no disguise is."""
    lengths = sorted(map(len, post.image_evidence))
    return len(hits(post)) >= 2 or (
        len(lengths) > 1
        and any(len(item) > 1.5 * lengths[-2] and reads_as_headline(post.caption, item) for item in hits(post, 2))
    )


def middling_closeness(post) -> bool:
    """Closeness: two titles must match, not counting any that holds most of the caption or little else."""
    sizes = [(len(shared(post.caption, item)), len(words(item))) for item in hits(post)]
    return sum(common <= 0.7 * len(words(post.caption)) and common <= 0.8 * size for common, size in sizes) >= 2


def same_word_twice(post) -> bool:
    """Closeness: two titles must share the same caption word, and also a word that the caption lacks."""
    return any(
        shared(post.caption, first) & words(second) and (words(first) & words(second)) - words(post.caption)
        for first, second in combinations(hits(post), 2)
    )


def vouched_by_site(post) -> bool:
    """Site: two titles must match, unless a strong match shares its site with a title that has words in common."""
    return len(hits(post)) >= 2 or any(
        item.site and item.site == other.site and item != other and words(item) & words(other)
        for item in hits(post, 2)
        for other in post.image_evidence
    )


def bridge_to_the_list(post) -> bool:
    """List: two titles must match strongly, unless a strong match shares two further words with a different title."""
    return (
        any(
            words(item) != words(other) and len((words(item) & words(other)) - words(post.caption)) >= 2
            for item in hits(post, 2)
            for other in post.image_evidence
        )
        or len(hits(post, 2)) >= 2
    )


def short_list_benefit(post) -> bool:
    """List: titles that are also passages are dropped, and then two must match unless at most two remain."""
    titles = [item for item in post.image_evidence if item not in post.text_evidence]
    return len(titles) <= 2 or sum(bool(shared(post.caption, item)) for item in titles) >= 2


def tuned_blend(post) -> bool:
    """Combination: a title earns capped points for overlap, form and links to the list, and five points make real."""
    total = 0
    for item in set(hits(post)):
        beyond = words(item) - words(post.caption)
        linked = any(other != item and len(beyond & words(other)) >= 2 for other in post.image_evidence)
        total += min(len(shared(post.caption, item)), 3) + reads_as_headline(post.caption, item) + linked
    return total >= 5


class RemembersLists(Detector):
    """Memory: any strong match makes a post real, but a list near to an earlier list of its caption gets its label."""

    needs_model = False

    def detect(self, post):
        earlier = vars(self).setdefault("lists", {}).setdefault(post.caption, {})
        titles = tuple(map(str, post.image_evidence))
        if titles in earlier:
            return Verdict(earlier[titles])
        shorter = {titles[:place] + titles[place + 1 :] for place in range(len(titles))}
        for known, label in earlier.items():
            if known in shorter or (len(known) >= 5 and known[:-1] in shorter):
                return Verdict(label)
        earlier[titles] = "real" if hits(post, 2) else "fake"
        return Verdict(earlier[titles])


RULES = [
    two_headlines,
    publisher_tail,
    top_two_or_pair,
    close_neighbours,
    odd_length_trusted,
    middling_closeness,
    same_word_twice,
    vouched_by_site,
    bridge_to_the_list,
    short_list_benefit,
    tuned_blend,
    RemembersLists,
]
