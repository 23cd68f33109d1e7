"""Local model work, done in batches and cached item by item."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..files import digest
from .cache import Cache

Item = TypeVar("Item")
Vectors = NDArray[np.float32]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def cached_vectors(
    cache: Cache, identity: object, items: Iterable[Item], compute: Callable[[list[Item]], Vectors], size: int
) -> Vectors:
    """One row for each item. Items are read lazily, and each distinct one is computed once, ever."""
    prefix = digest(identity)
    keys: list[str] = []
    missing: dict[str, Item] = {}

    def flush() -> None:
        cache.check_writable()
        for key, vector in zip(missing, compute(list(missing.values())), strict=True):
            cache.put(key, vector.astype("<f4").tobytes())
        missing.clear()

    for item in items:
        keys.append(key := digest(prefix, item))
        if key not in cache:
            missing[key] = item
        if len(missing) == size:
            flush()
    if missing:
        flush()
    return np.array([np.frombuffer(cache.get(key) or b"", "<f4") for key in keys], dtype=np.float32)
