"""Check that a variant keeps, or changes, what its original says. Each check gives a reason to reject, or None."""

from collections.abc import Iterable, Sequence

from driftbench_core.calls.cache import Cache
from driftbench_core.models.local.embedding import Embedder
from driftbench_core.models.local.entailment import EntailmentModel

ENTAILED = 0.5


class TextCheck:
    """Checks rewritten captions with a small natural-language-inference model."""

    def __init__(self, name: str, cache: Cache) -> None:
        self._model = EntailmentModel(name, cache)

    def paraphrases(self, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
        both = zip(self._entails(pairs), self._entails((new, old) for old, new in pairs), strict=True)
        return [None if forward and back else "the paraphrase changed the meaning" for forward, back in both]

    def fabrications(self, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
        """Reject a fabrication that follows from its original: it is still true, even if it says less."""
        return ["the fabrication kept the meaning" if follows else None for follows in self._entails(pairs)]

    def _entails(self, pairs: Iterable[tuple[str, str]]) -> list[bool]:
        return [bool(chance >= ENTAILED) for chance in self._model.probabilities("entailment", pairs)]


def check_images(
    originals: Iterable[bytes], varied: Iterable[bytes], embedder: Embedder, min_similarity: float
) -> list[str | None]:
    pairs = zip(embedder.images(originals), embedder.images(varied), strict=True)
    return [
        None
        if (cosine := float(old @ new)) >= min_similarity
        else f"the varied image strayed (similarity {cosine:.2f})"
        for old, new in pairs
    ]
