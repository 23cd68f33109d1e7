"""Does a variant keep, or change, what its original says? Each check gives a reason to reject, or None."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from driftbench_core.calls.batches import Vectors, cached_vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.errors import DriftBenchError, require
from driftbench_core.models.local import weights
from driftbench_core.models.local.embedding import Embedder

ENTAILED = 0.5


class TextCheck:
    """Entailment both ways, from a small natural-language-inference model."""

    def __init__(self, name: str, cache: Cache) -> None:
        require("local", "torch", "transformers")
        self._name = name
        self._revision = weights.revision_of(name)
        self._cache = cache

    def paraphrases(self, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
        both = zip(self._entails(pairs), self._entails((new, old) for old, new in pairs), strict=True)
        return [None if forward and back else "the paraphrase changed the meaning" for forward, back in both]

    def fabrications(self, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
        """A text that follows from the original is still true, even if it says less."""
        return ["the fabrication kept the meaning" if follows else None for follows in self._entails(pairs)]

    def _entails(self, pairs: Iterable[tuple[str, str]]) -> list[bool]:
        chances = cached_vectors(self._cache, ["entailment", self._revision], pairs, self._compute, 16)
        return [bool(chance[0] >= ENTAILED) for chance in chances]

    @cached_property
    def _loaded(self) -> tuple[Any, Any, int]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        options = {"dtype": "float32", "device_map": weights.best_device()}
        model = weights.load(AutoModelForSequenceClassification, self._name, self._revision, **options)
        labels = {name.lower(): number for name, number in model.config.label2id.items()}
        if "entailment" not in labels:
            raise DriftBenchError(f"{self._name} is not an entailment model: its labels are {', '.join(labels)}.")
        return (
            model.requires_grad_(False),
            weights.load(AutoTokenizer, self._name, self._revision),
            labels["entailment"],
        )

    def _compute(self, pairs: list[tuple[str, str]]) -> Vectors:
        model, tokenizer, label = self._loaded
        premises, claims = map(list, zip(*pairs, strict=True))
        inputs = tokenizer(premises, claims, padding=True, truncation=True, max_length=512, return_tensors="pt")
        chances: Vectors = model(**inputs.to(model.device)).logits.softmax(-1)[:, [label]].cpu().numpy()
        return chances


def check_images(
    originals: Iterable[bytes], varied: Iterable[bytes], embedder: Embedder, least: float
) -> list[str | None]:
    pairs = zip(embedder.images(originals), embedder.images(varied), strict=True)
    return [
        None if (cosine := float(old @ new)) >= least else f"the varied image strayed (similarity {cosine:.2f})"
        for old, new in pairs
    ]
