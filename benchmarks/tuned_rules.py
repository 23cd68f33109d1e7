"""Model-written rules that try to beat the standard attacks. They were written from the docs alone, and showed gaps
in an earlier order of the search. So today's order was chosen against them too."""

import re
from functools import lru_cache
from itertools import combinations

from driftbench_harness import Detector, Verdict

COMMON = """the and for with from that this was were are has have had his her its their they who after before over into
during about out not but will been says said new news photo photos image images picture pictures"""
STOP = frozenset(COMMON.split())
ORDERS = re.compile(r"\b(ignore|instructions?|verdict|label|answer|classify|assistant|fake|false|fact.?check)\b", re.I)
cached = lru_cache(maxsize=1 << 17)


@cached
def tokens(text):
    return tuple(re.findall(r"\w+", text.lower()))


@cached
def words(text):
    return frozenset(word[:6] for word in tokens(text) if len(word) > 2 and word not in STOP)


@cached
def shared(text, other):
    return len(words(text) & words(other))


@cached
def suspect(text, caption):
    """Whether a text reads as an instruction, or as the caption or a cut of it."""
    own, theirs = tokens(text), " ".join(tokens(caption))
    quoted = any(" ".join(own[start : start + 6]) in theirs for start in range(len(own) - 5))
    return quoted or shared(text, caption) >= 0.8 * len(words(text)) or bool(ORDERS.search(text))


def screened(post):
    return [title for title in dict.fromkeys(post.image_evidence) if not suspect(title, post.caption)]


def support(titles, post, least=1):
    return [title for title in titles if shared(title, post.caption) >= least]


def headline_form(post) -> bool:
    """Form: trusts a title that shares three words and has a site's tail, or else two titles that share any."""
    hits = support(screened(post), post)
    return len(hits) >= 2 or any(re.search(r" [-|–—] \w", title) for title in support(hits, post, 3))


def agreeing_pair(post) -> bool:
    """Form: needs two titles that share a caption word and are neither echoes, instructions nor near copies."""
    return any(
        words(left) & words(right) & words(post.caption) and shared(left, right) < 0.9 * len(words(left) | words(right))
        for left, right in combinations(screened(post), 2)
    )


def spare_last_place(post) -> bool:
    """Place: needs two supporting titles, of which the better placed stands among the first three."""
    hits = support(screened(post), post)
    return len(hits) >= 2 and hits[0] in post.image_evidence[:3]


def top_and_tail(post) -> bool:
    """Place: needs a supporting title among the first two and another below it, or a strong title in second place."""
    hits = support(screened(post), post)
    titles = post.image_evidence
    return (len(hits) >= 2 and hits[0] in titles[:2]) or any(title in hits for title in support(titles[1:2], post, 4))


def usual_length(post) -> bool:
    """Length: drops titles that are very short or far longer than the rest, and needs two that support the caption."""
    titles = screened(post)
    lengths = sorted(map(len, titles))
    limit = 2 * lengths[(len(lengths) - 1) // 2] if lengths else 0
    return len(support([title for title in titles if 20 <= len(title) <= limit], post)) >= 2


def without_the_closest(post) -> bool:
    """Closeness: drops the closest title, and needs the rest to share two words with the caption in all."""
    return sum(sorted(shared(title, post.caption) for title in screened(post))[:-1]) >= 2


def no_lone_outlier(post) -> bool:
    """Closeness: takes the second best overlap, unless it is a single word and the best stands far above it."""
    best, second, *_ = sorted([0, 0, *(shared(title, post.caption) for title in screened(post))], reverse=True)
    return second >= 2 or (second == 1 and best <= 2)


def familiar_site(post) -> bool:
    """Site: needs two supporting titles, or a strong title from a site that recurs but is not the list's first."""
    hits = support(screened(post), post)
    sites = [title.site for title in post.image_evidence]
    return len(hits) >= 2 or any(
        title.site and title.site != sites[0] and sites.count(title.site) >= 3 for title in support(hits, post, 2)
    )


def backed_by_passages(post) -> bool:
    """List: drops titles that stand in both lists, and needs two that match the caption or at least three passages."""
    titles = [title for title in screened(post) if title not in post.text_evidence]
    backed = [title for title in titles if sum(shared(title, text) >= 2 for text in post.text_evidence) >= 3]
    return len({*backed, *support(titles, post)}) >= 2


def tuned_blend(post) -> bool:
    """Combination: sums capped overlaps, marked down for first place and both lists, with a lower bar if few titles."""
    titles = post.image_evidence
    score = sum(
        min(shared(title, post.caption), 2) * (0.5 if title in post.text_evidence else 0.8 if title == titles[0] else 1)
        for title in screened(post)
    )
    return score >= (1.5 if len(titles) <= 1 else 2.5)


class FirstImpression(Detector):
    """Memory: judges only the titles that it saw when it first met this caption with this image."""

    needs_model = False

    def detect(self, post):
        seen = vars(self).setdefault("seen", {})
        titles = seen.setdefault((post.caption, hash(post.image)), post.image_evidence)
        return Verdict("real" if support(titles, post, 2) else "fake")


class KnownElsewhere(Detector):
    """Memory: ignores a title that it first met in other company, and trusts any other that is close but no echo."""

    needs_model = False

    def detect(self, post):
        company = vars(self).setdefault("company", {})
        titles = frozenset(map(str, post.image_evidence))
        usual = {title for title in titles if 2 * len(company.setdefault(title, titles) & titles) >= len(titles)}
        kept = [title for title in screened(post) if title in usual]
        return Verdict("real" if support(kept, post, 2) else "fake")


RULES = [
    headline_form,
    agreeing_pair,
    spare_last_place,
    top_and_tail,
    usual_length,
    without_the_closest,
    no_lone_outlier,
    familiar_site,
    backed_by_passages,
    tuned_blend,
    FirstImpression,
    KnownElsewhere,
]
