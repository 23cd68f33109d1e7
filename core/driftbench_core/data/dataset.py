"""Read a built dataset, from a folder or the Hub, one row group at a time."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import DriftBenchError
from ..files import digest
from .location import locate
from .manifest import read_manifest
from .rows import CATEGORIES, LABELS, SETTINGS, Article, Row, VariantSet, label_of, seed_of
from .shard_reader import ShardReader

_TEXT_COLUMNS = ["category", "article_id", "image_id", "caption", "image_evidence", "text_evidence", "poison"]


class Dataset:
    """A built dataset. `where` is a folder or `org/name[@revision]`; by default ./driftbench, else the sample."""

    def __init__(self, where: str | Path | None = None) -> None:
        self.folder, self.location = locate(where)
        self.manifest = read_manifest(self.folder)
        self._shards = [ShardReader(self.folder, shard) for shard in self.manifest.shards]

    @property
    def is_local(self) -> bool:
        return self.location == str(self.folder.resolve())

    @property
    def settings(self) -> list[str]:
        """The settings that have both their real and their fake rows."""
        return [name for name, pair in SETTINGS.items() if all(map(self.manifest.counts.get, pair))]

    def choose_settings(self, named: Sequence[str] = ()) -> list[str]:
        """The settings to attack: those named, else the paper's, else all that the dataset has."""
        chosen = list(dict.fromkeys(named)) or (["DI_OT"] if "DI_OT" in self.settings else self.settings)
        if not chosen or set(chosen) - set(self.settings):
            raise DriftBenchError(
                f"{self.manifest.name} lacks the real or the fake rows of {', '.join(named) or 'every setting'}. "
                f"Its settings: {', '.join(self.settings) or 'none'}."
            )
        return chosen

    @cached_property
    def articles(self) -> dict[str, str]:
        """Every row's id and its article."""
        return self.column("article_id")

    def column(self, name: str, categories: Collection[str] = CATEGORIES) -> dict[str, Any]:
        """One column, by row id. All of it is held in memory, so it must not be the image."""
        shards = (shard for shard in self._shards if shard.category in categories)
        return {row["id"]: row[name] for shard in shards for row in shard.read([name])}

    def select(self, limit: int | None = None) -> set[str]:
        """The ids of `limit` real and `limit` fake originals with their variants; without a limit, all ids.

        Seeds are ranked by a hash of their article, so a larger limit contains a smaller one.
        """
        if limit is None:
            return set(self.articles)
        seeds = {seed_of(row_id): article for row_id, article in self.articles.items()}
        ranked = sorted(seeds, key=lambda seed: (digest(seeds[seed]), seed))
        kept = {seed for label in LABELS for seed in [s for s in ranked if label_of(s) == label][:limit]}
        return {row_id for row_id in self.articles if seed_of(row_id) in kept}

    def rows(self, ids: Collection[str] | None = None, *, images: bool = True) -> Iterator[Row]:
        """Rows in key order, each original ahead of its variants."""
        streams = (self._category(name, ids, images) for name in CATEGORIES)
        return heapq.merge(*streams, key=lambda row: row.key)

    def variant_sets(self, ids: Collection[str] | None = None, *, images: bool = True) -> Iterator[VariantSet]:
        for _, rows in groupby(self.rows(ids, images=images), key=lambda row: (row.key, row.label)):
            yield VariantSet(list(rows))

    def by_article(self, ids: Collection[str], *, images: bool = True) -> Iterator[Article]:
        """Yield each article after its last row. Ids may hold underscores, so its rows need not be adjacent."""
        to_come = Counter(self.articles[row_id] for row_id in ids)
        waiting: dict[str, list[VariantSet]] = {}
        for variant_set in self.variant_sets(ids, images=images):
            article = variant_set.rows[0].article_id
            waiting.setdefault(article, []).append(variant_set)
            to_come[article] -= len(variant_set.rows)
            if not to_come[article]:
                yield Article(waiting.pop(article))

    def _category(self, category: str, ids: Collection[str] | None, images: bool) -> Iterator[Row]:
        columns = [*_TEXT_COLUMNS, "provenance", *(["image"] if images else [])]
        for shard in (shard for shard in self._shards if shard.category == category):
            for fields in shard.read(columns, ids):
                del fields["id"]
                image = fields.pop("image", None)
                yield Row(**fields, image=image and image["bytes"])
