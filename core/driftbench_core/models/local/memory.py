"""Turn running out of memory into an error that names a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import DriftBenchError

# Only CUDA has an exception class for it. MPS and the CPU raise a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|not enough memory|ALLOC_FAILED", re.I)
DEFAULT_REMEDY = "Use a smaller model, or free some memory. CUDA_VISIBLE_DEVICES='' keeps models off a full GPU."


@contextmanager
def explained(name: str, remedy: str = DEFAULT_REMEDY) -> Iterator[None]:
    """Raise `DriftBenchError` if the block runs out of memory."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
        raise DriftBenchError(f"Not enough memory for {name}. {remedy}\n{error}".strip()) from None
