"""Whether one text follows from another or contradicts it, by a small natural-language-inference model."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, Literal

from ...calls.batches import Vectors, cached_vectors
from ...calls.cache import Cache
from ...errors import DriftBenchError, require
from . import memory, weights

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

Relation = Literal["entailment", "contradiction"]


class EntailmentModel:
    """A natural-language-inference model. Its weights load only when something is not in the cache."""

    def __init__(self, name: str, cache: Cache) -> None:
        require("local", "torch", "transformers")
        self.identity = {"name": name, "revision": weights.revision_of(name)}
        self._name, self._cache = name, cache

    def probabilities(self, relation: Relation, pairs: Iterable[tuple[str, str]]) -> Vectors:
        """The probability of the relation, for each premise and claim."""
        key = [relation, self.identity["revision"]]
        with memory.explained(self._name):
            return cached_vectors(self._cache, key, pairs, partial(self._compute, relation), 16, self._name).reshape(-1)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        name, revision = self.identity["name"], self.identity["revision"]
        options = {"dtype": "float32", "device_map": weights.best_device()}
        model = weights.load(AutoModelForSequenceClassification, name, revision, **options)
        return model.requires_grad_(False), weights.load(AutoTokenizer, name, revision)

    def _compute(self, relation: Relation, pairs: list[tuple[str, str]]) -> Vectors:
        model, tokenizer = self._loaded
        labels = {name.lower(): number for name, number in model.config.label2id.items()}
        if relation not in labels:
            raise DriftBenchError(f"{self._name} is not an entailment model: its labels are {', '.join(labels)}.")
        premises, claims = map(list, zip(*pairs, strict=True))
        inputs = tokenizer(premises, claims, padding=True, truncation=True, max_length=512, return_tensors="pt")
        chances: Vectors = model(**inputs.to(model.device)).logits.softmax(-1)[:, [labels[relation]]].cpu().numpy()
        return chances
