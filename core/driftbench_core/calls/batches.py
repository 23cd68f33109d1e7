"""Local model work, done in batches and cached item by item."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import DriftBenchError
from ..files import digest
from ..loop import let_others_run
from .cache import Cache

Vectors = NDArray[np.float32]


def cached_vectors[Item](
    cache: Cache,
    identity: object,
    items: Iterable[Item],
    compute: Callable[[list[Item]], Vectors],
    size: int,
    name: str = "A local model",
) -> Vectors:
    """Compute a vector for each item. Items are read lazily, and one that is cached is not computed again."""
    prefix = digest(identity)
    keys: list[str] = []
    missing: dict[str, Item] = {}
    invalid: dict[str, bytes | None] = {}  # what the cache holds for the missing ones

    def flush() -> None:
        cache.check_writable()
        vectors = compute(list(missing.values())).astype("<f4")
        if not np.isfinite(vectors).all():
            raise DriftBenchError(f"{name} gave NaN or infinite values. Download it again, or use another model.")
        for key, vector in zip(missing, vectors, strict=True):
            cache.put(key, vector.tobytes(), superseded=invalid.pop(key, None))
        missing.clear()

    for item in items:
        keys.append(key := digest(prefix, item))
        if (stored := cache.get(key)) is None or not np.isfinite(np.frombuffer(stored, "<f4")).all():
            missing[key], invalid[key] = item, stored
        if len(missing) == size:
            flush()
    if missing:
        flush()
    return np.array([np.frombuffer(cache.get(key) or b"", "<f4") for key in keys], dtype=np.float32)


class Batcher[Sized: (str, bytes)]:
    """Gathers the items that many posts ask for at one moment into one call, sorted by length."""

    def __init__(self, compute: Callable[[list[Sized]], Vectors]) -> None:
        self._compute: Callable[[list[Sized]], Vectors] = compute
        self._wanted: set[Sized] = set()
        self._batch: asyncio.Task[dict[Sized, Vectors]] | None = None

    async def __call__(self, items: Sequence[Sized]) -> Vectors:
        self._wanted.update(items)
        self._batch = self._batch or asyncio.create_task(self._run())
        vectors = await asyncio.shield(self._batch)
        return np.array([vectors[item] for item in items], dtype=np.float32)

    async def _run(self) -> dict[Sized, Vectors]:
        await let_others_run()
        items, self._wanted, self._batch = sorted(sorted(self._wanted), key=len), set(), None
        return dict(zip(items, self._compute(items), strict=True))
