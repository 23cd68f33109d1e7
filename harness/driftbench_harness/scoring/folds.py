"""Cross-validation folds in which no article and no image is on both sides."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from math import ceil
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.files import digest

FOLDS = 5

Image = tuple[str, str]  # ("id", its id) or ("content", its digest)


class Fold(NamedTuple):
    held_out: set[str]  # row ids
    training: set[str]


def folds(dataset: Dataset) -> list[Fold]:
    """Split the dataset so that every row is held out once, with its article."""
    return Groups(dataset).folds()


class Groups:
    """The articles of a dataset, and the images that link them.

    An image that is real in one article may be fake in another, so a learner that has seen it is misled.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._variant_sets: list[tuple[str, set[str], set[Image]]] = []
        shown_by: dict[Image, set[str]] = defaultdict(set)
        for variant_set in dataset.variant_sets():
            first = variant_set.rows[0]
            images = {
                ("id", first.image_id),
                *(("content", digest(row.image)) for row in variant_set.rows if row.image),
            }
            self._variant_sets.append((first.article_id, {row.id for row in variant_set.rows}, images))
            for image in images:
                shown_by[image].add(first.article_id)
        self.articles = set(dataset.articles.values())
        # What nearly every article shows is a placeholder, such as the one id of a file without images. Keeping it on
        # one side would leave nothing to train on.
        max_articles = max(2, len(self.articles) * (FOLDS - 1) / FOLDS)
        self.shared = {image: articles for image, articles in shown_by.items() if 1 < len(articles) <= max_articles}
        self.placeholders = {image for image, articles in shown_by.items() if len(articles) > max_articles}

    def components(self, seed: object = None) -> Iterator[list[str]]:
        """List the sets of articles that shared images connect, in an order that the seed decides."""
        order = sorted(self.articles, key=lambda article: digest(article) if seed is None else digest(seed, article))
        return _components(order, self.shared)

    def folds(self, seed: object = None) -> list[Fold]:
        """Make the folds. Articles that share images are held out together.

        Where such a group is too large for one fold, as in a mined dataset, it is cut, and the rows that share an
        image across the cut are not trained on.
        """
        size = ceil(len(self.articles) / FOLDS)
        parts: list[set[str]] = [set() for _ in range(FOLDS)]
        pieces = [piece for component in self.components(seed) for piece in batched(component, size, strict=False)]
        for piece in sorted(pieces, key=len, reverse=True):
            min(parts, key=len).update(piece)

        result = []
        for part in filter(None, parts):
            barred = {image for image, articles in self.shared.items() if not articles.isdisjoint(part)}
            fold = Fold(set(), set())
            for article, ids, images in self._variant_sets:
                if article in part:
                    fold.held_out.update(ids)
                elif barred.isdisjoint(images):
                    fold.training.update(ids)
            result.append(fold)
        return result


def _components(articles: list[str], shared: Mapping[Image, set[str]]) -> Iterator[list[str]]:
    """Find the connected articles, depth first: that keeps neighbours together, so a cut parts few."""
    images_of: dict[str, list[Image]] = defaultdict(list)
    for image in sorted(shared):
        for article in shared[image]:
            images_of[article].append(image)
    unfollowed, seen = dict(shared), set()
    for start in articles:
        component, stack = [], [start]
        while stack:
            if (article := stack.pop()) not in seen:
                seen.add(article)
                component.append(article)
                stack += [other for image in images_of[article] for other in sorted(unfollowed.pop(image, ()))]
        if component:
            yield component
