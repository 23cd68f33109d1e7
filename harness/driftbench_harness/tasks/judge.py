"""The paper's third task: a judge grades explanations, compares reasoning, and names the cause of errors."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

from driftbench_core import loop
from driftbench_core.data.rows import CATEGORIES, LABELS, Family, Row, label_of, seed_of

from ..contracts.sample import Outcome, Sample
from ..contracts.verdict import Verdict
from ..run.evaluator import Evaluator, keeping_faults
from ..scoring.metrics import OutcomeIndex, Slice, answered
from . import judge_model as judging
from .base import Task
from .judge_model import DIMENSIONS, ERROR_CLASSES, Case


class Judge(Task):
    async def analyse(self, family: Family, clean: Mapping[str, Sample], evaluator: Evaluator) -> list[Sample]:
        """A reply with no label has no argument to grade."""
        rows = [row for row in family.rows if clean[row.id].verdict.label]
        cases = {row.id: judging.case_of(row, clean[row.id].verdict, evaluator) for row in rows}

        async def judge(row: Row, case: Case, original: Case | None) -> Sample:
            sample = Sample(row.id, row.article_id, "judge", Verdict(clean[row.id].verdict.label))
            with keeping_faults(sample):
                questions: dict[str, Awaitable[Any]] = {"scores": judging.quality(evaluator, row, case)}
                if original:
                    questions["consistency"] = judging.consistency(evaluator, original, case)
                if row.parent_id and case.verdict != row.label:
                    questions["error"] = judging.error_cause(evaluator, row, original, case)
                sample.facts = dict(zip(questions, await loop.together(questions.values()), strict=True))
            return sample

        return await loop.together(judge(row, cases[row.id], cases.get(row.parent_id or "")) for row in rows)

    def later_calls(self, row_id: str, evaluator: Evaluator) -> int:
        return 1 if seed_of(row_id) == row_id else 3

    def score(self, index: OutcomeIndex) -> dict[str, Slice]:
        groups = {name: [name] for name in CATEGORIES if index.outcomes("detection", [name])} | {"all": [*CATEGORIES]}
        slices = {name: self._reasoning(index, categories) for name, categories in groups.items()}
        for label in LABELS:
            judged = index.outcomes("judge", [name for name in CATEGORIES if label_of(name) == label])
            slices[f"{label}_errors"] = self._errors(index, judged)
        return slices

    def _reasoning(self, index: OutcomeIndex, categories: Sequence[str]) -> Slice:
        verdicts, judged = index.outcomes("detection", categories), index.outcomes("judge", categories)
        graded, scores, ungraded = readable(judged, "scores")
        compared, likeness, uncompared = readable(judged, "consistency")
        pairs = index.with_original(item for item in verdicts if seed_of(item.id) != item.id)
        result = Slice()
        result.counts = {
            "n": len(graded),
            "unreadable": ungraded,
            "no_verdict": len(answered(verdicts)) - len(judged),
            "failed": len(judged) - len(answered(judged)),
            "consistency_n": len(compared),
            "consistency_unreadable": uncompared,
            "pairs": len(pairs),
        }
        for name in DIMENSIONS if graded else ():
            result.figures[name] = index.average(graded, (found[name] for found in scores)).share(1, 5)
        if compared:
            result.figures["consistency"] = index.average(compared, likeness).share(1, 5)
        if pairs:
            flips = (before.prediction != after.prediction for before, after in pairs)
            result.figures["flip_rate"] = index.average([after for _, after in pairs], flips).share()
        return result

    def _errors(self, index: OutcomeIndex, judged: Sequence[Outcome]) -> Slice:
        errors, causes, unreadable = readable(judged, "error")
        result = Slice(counts={"n": len(errors), "unreadable": unreadable})
        for name in ("misperception", "evidence", *ERROR_CLASSES) if errors else ():
            shares = (name in (cause, ERROR_CLASSES[cause]) for cause in causes)
            result.figures[name] = index.average(errors, shares).share()
        return result


def readable(outcomes: Sequence[Outcome], fact: str) -> tuple[list[Outcome], list[Any], int]:
    """The outcomes that have this judgment, the judgments, and the number asked for but unreadable."""
    asked = [(item, item.facts[fact]) for item in answered(outcomes) if item.facts and fact in item.facts]
    read = [(item, value) for item, value in asked if value is not None]
    return [item for item, _ in read], [value for _, value in read], len(asked) - len(read)
