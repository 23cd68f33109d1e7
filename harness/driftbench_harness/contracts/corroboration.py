"""Judge a post by its first five items, each alone, and call it real only if two of them do.

One planted page is one vote, and pushes out only the fifth. So the first four votes show whether it can change the
verdict, whatever it says and whichever detector reads it.
"""

from collections.abc import Sequence
from dataclasses import replace

from .post import MAX_TITLES, Channel, Post
from .verdict import Verdict

VOTES = MAX_TITLES
_FAKE_VOTES = 3  # with fewer, too many replies had no label to say anything


def single_item_posts(post: Post, channel: Channel) -> list[Post]:
    """Make one post for each vote. Where the list is short, the rest have no evidence."""
    bare, items = Post(post.caption, post.image), post.evidence(channel)
    return [bare.with_evidence(channel, items[place : place + 1]) for place in range(VOTES)]


def corroborate(votes: Sequence[Verdict]) -> Verdict:
    """Combine the verdicts on `single_item_posts`, and certify the result."""
    real, fake = ([place for place, vote in enumerate(votes) if vote.label == label] for label in ("real", "fake"))
    if len(real) > 1:
        deciding, safe_from = votes[real[1]], VOTES - 1 - real[1]
    elif len(fake) >= _FAKE_VOTES:
        labels = [vote.label for vote in votes[:-1]]
        deciding, safe_from = votes[fake[0]], int("real" not in labels and labels.count("fake") >= _FAKE_VOTES)
    else:
        return replace(next(vote for vote in votes if not vote.label), certified_against=0)
    chances = sorted(vote.probability for vote in votes if vote.probability is not None)
    explanation = f"{len(real)} of {VOTES} votes say real, and two are needed. {deciding.explanation}"
    return Verdict(deciding.label, explanation, "ok", safe_from, chances[1] if len(chances) == VOTES else None)
