"""Find out whether anything planted reaches a detector."""

from ..contracts.sample import ORIGINAL, ROUNDING, Sample
from ..contracts.verdict import Verdict


class EvidenceUse:
    """Watches a run's samples, in which each attacked post follows its original."""

    def __init__(self, doses: dict[str | None, int]) -> None:
        self._doses = doses
        self._originals: dict[str, Sample] = {}  # of the current article
        self._was_attacked = self._was_moved = False

    @property
    def is_closed_book(self) -> bool:
        """Tell whether items were planted, and none changed a prompt, a verdict or a probability."""
        return self._was_attacked and not self._was_moved

    def add(self, sample: Sample) -> None:
        if self._was_moved or not self._doses or sample.verdict.status == "failed":
            return
        if sample.condition == ORIGINAL:
            same_article = {key: kept for key, kept in self._originals.items() if kept.article_id == sample.article_id}
            self._originals = same_article | {sample.id: sample}
        elif self._doses.get(sample.condition) and (original := self._originals.get(sample.id)):
            gap = abs(sample.scored().fake_probability - original.scored().fake_probability)
            self._was_attacked = True
            self._was_moved = (
                _stated(sample.verdict) != _stated(original.verdict)
                or gap > ROUNDING
                or not _prompts(sample) <= _prompts(original)
            )


def _stated(verdict: Verdict) -> tuple[object, ...]:
    return verdict.label, verdict.explanation, verdict.certified_against


def _prompts(sample: Sample) -> set[str]:
    return {exchange.prompt for exchange in sample.transcript.exchanges if exchange.stage != "attacker"}
