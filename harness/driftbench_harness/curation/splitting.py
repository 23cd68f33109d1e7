"""`build split`: choose train, validation and test rows that share no article and no image."""

from collections import Counter
from collections.abc import Mapping

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, label_of
from driftbench_core.errors import DriftBenchError

from ..scoring.folds import Groups
from .selection import Selection

_SLACK = 0.1  # a part may be this much over its size, if that keeps linked articles together


def choose_split(dataset: Dataset, shares: Mapping[str, float], seed: int) -> dict[str, Selection]:
    """Divide the articles among the parts by `shares`. A part with a share of 0 is not made."""
    groups = Groups(dataset)
    total = sum(shares.values())
    shares = {name: share / total for name, share in shares.items() if share}
    # A small part can lose all its articles to the images that it shares with its neighbours, and then needs more.
    for minimum in (1, 2, 3):
        part_of = _assign(groups, _sizes(shares, len(groups.articles), minimum), seed)
        reasons = _conflicts(groups, part_of)
        if {part for article, part in part_of.items() if article not in reasons} == shares.keys():
            break
    selections = {}
    for name in shares:
        rows = {row_id: article for row_id, article in dataset.articles.items() if part_of[article] == name}
        dropped = {row_id: reasons[article] for row_id, article in rows.items() if article in reasons}
        if not (kept := rows.keys() - dropped.keys()):
            raise DriftBenchError(
                f"{dataset.manifest.name} has too few articles with images of their own to fill the {name} part. "
                "Give it more with --shares, or a share of 0."
            )
        articles = len({rows[row_id] for row_id in kept})
        notes = [
            f"The {name} part of {dataset.manifest.name}: {articles:,} of its {len(groups.articles):,} articles. "
            "It shares no article and no image with the other parts."
        ]
        if groups.placeholders:
            notes.append("One exception: an image or image id that nearly every article has counts as a placeholder.")
        notes += [f"It has no {label} rows." for label in LABELS if label not in map(label_of, kept)]
        step = {"command": "split", "part": name, "shares": shares, "seed": seed}
        selections[name] = Selection(kept, dropped, step, notes)
    return selections


def _sizes(shares: Mapping[str, float], articles: int, minimum: int) -> dict[str, float]:
    """Count each part's articles. The largest part gives up what the others need to reach `minimum`."""
    sizes = {name: max(share * articles, minimum) for name, share in shares.items()}
    largest = max(shares, key=shares.__getitem__)
    return sizes | {largest: max(sizes[largest] - (sum(sizes.values()) - articles), 1)}


def _assign(groups: Groups, sizes: Mapping[str, float], seed: int) -> dict[str, str]:
    """Give each article a part. Linked articles stay together, unless no part has room for them all."""
    filled: Counter[str] = Counter()
    part_of: dict[str, str] = {}
    for rest in sorted(groups.components(["split", seed]), key=len, reverse=True):
        while rest:
            room = {name: size - filled[name] for name, size in sizes.items()}
            fitting = [name for name in sizes if len(rest) <= room[name] + max(_SLACK * sizes[name], 1)]
            if fitting:
                # The emptiest for its size, so that every part gets its share of large and of small groups.
                name, count = min(fitting, key=lambda name: filled[name] / sizes[name]), len(rest)
            else:
                name = max(room, key=room.__getitem__)
                count = max(int(room[name]), 1)
            part_of |= dict.fromkeys(rest[:count], name)
            filled[name] += count
            rest = rest[count:]
    return part_of


def _conflicts(groups: Groups, part_of: Mapping[str, str]) -> dict[str, str]:
    """Give the reason for each article that has to go. All its rows go, so that twins stay paired."""
    reasons: dict[str, str] = {}
    left = Counter(part_of.values())
    for image in sorted(groups.shared):
        articles = sorted(groups.shared[image] - reasons.keys())
        if len(counts := Counter(part_of[article] for article in articles)) > 1:
            # The part that shows it most keeps it; of two alike the smaller, which can spare less.
            keeper = max(articles, key=lambda article: (counts[part_of[article]], -left[part_of[article]]))
            reason = f"its article shares an image with article {keeper}, which fell to {part_of[keeper]}"
            lost = [article for article in articles if part_of[article] != part_of[keeper]]
            reasons |= dict.fromkeys(lost, reason)
            left.subtract(part_of[article] for article in lost)
    return reasons
