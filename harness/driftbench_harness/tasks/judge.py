"""The paper's third task: a judge grades explanations, compares reasoning, and names the cause of errors."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, Literal, cast

from driftbench_core import loop
from driftbench_core.data.rows import CATEGORIES, LABELS, Article, Row, label_of, seed_of

from ..contracts.faults import failing_sample
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, Facts, Sample, ScoredSample
from ..contracts.verdict import Verdict
from ..scoring.metrics import GroupScores, SampleIndex, answered
from .base import PlanConfig, Task, Tools
from .judge_model import DIMENSIONS, ERROR_CLASSES, Case


class Judge(Task):
    async def analyse(
        self, article: Article, stored: Mapping[str, Post], clean: Mapping[str, Sample], tools: Tools
    ) -> list[Sample]:
        """Have the judge grade each verdict. A reply with no label has no argument to grade."""
        judge = tools.judge
        assert judge
        rows = [row for row in article.rows if row.id in self.ids and clean[row.id].verdict.label]
        cases = {row.id: judge.case(stored[row.id], clean[row.id].verdict) for row in rows}

        async def judged(row: Row, case: Case, original: Case | None) -> Sample:
            sample = Sample(row.id, row.article_id, "judge", None, Verdict(clean[row.id].verdict.label))
            with failing_sample(sample):
                questions: dict[str, Awaitable[Any]] = {"scores": judge.quality(row, case)}
                if original:
                    questions["consistency"] = judge.consistency(original, case)
                if row.parent_id and case.verdict != row.label:
                    questions["error"] = judge.error_cause(row, original, case)
                answers = await loop.gather_or_cancel(questions.values())
                sample.facts = cast(Facts, dict(zip(questions, answers, strict=True)))
            return sample

        return await loop.gather_or_cancel(judged(row, cases[row.id], cases.get(row.parent_id or "")) for row in rows)

    def later_calls(self, row_id: str, tools: Tools) -> dict[str, int]:
        if row_id not in self.ids:
            return {}
        return {"judge": 1 if seed_of(row_id) == row_id else 3}

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        groups = {name: [name] for name in CATEGORIES if index.verdicts(ORIGINAL, [name])} | {"all": [*CATEGORIES]}
        by_group = {name: _reasoning(index, categories) for name, categories in groups.items()}
        for label in LABELS:
            judged = index.analyses("judge", [name for name in CATEGORIES if label_of(name) == label])
            by_group[f"{label}_errors"] = _errors(index, judged)
        return by_group


def _reasoning(index: SampleIndex, categories: Sequence[str]) -> GroupScores:
    verdicts, judged = index.verdicts(ORIGINAL, categories), index.analyses("judge", categories)
    graded, scores, ungraded = readable(judged, "scores")
    compared, likeness, uncompared = readable(judged, "consistency")
    pairs = index.with_original(item for item in verdicts if seed_of(item.id) != item.id)
    result = GroupScores()
    result.counts = {
        "n": len(graded),
        "unreadable": ungraded,
        "no_verdict": len(answered(verdicts)) - len(judged),
        "failed": len(judged) - len(answered(judged)),
        "consistency_n": len(compared),
        "consistency_unreadable": uncompared,
        "pairs": len(pairs),
    }
    # A missing grade counts as the lowest or the highest, and a missing verdict as a flip or as none.
    assumed = 5 if index.at_best else 1
    missing = [item for item in (*verdicts, *judged) if item.status == "failed"]
    unpaired = {after.id for before, after in pairs if "failed" in (before.status, after.status)}
    if graded:
        for name in DIMENSIONS:
            grades = [*(grade[name] for grade in scores), *[assumed] * len(missing)]
            result.figures[name] = index.average(graded + missing, grades).share(1, 5)
    if compared:
        not_compared = unpaired | {item.id for item in missing}
        missing = [after for _, after in pairs if after.id in not_compared]
        grades = likeness + [assumed] * len(missing)
        result.figures["consistency"] = index.average(compared + missing, grades).share(1, 5)
    flips = (
        not index.at_best if after.id in unpaired else before.prediction != after.prediction for before, after in pairs
    )
    index.add_share(result, "flip_rate", [after for _, after in pairs], flips)
    return result


def _errors(index: SampleIndex, judged: Sequence[ScoredSample]) -> GroupScores:
    errors, causes, unreadable = readable(judged, "error")
    result = GroupScores(counts={"n": len(errors), "unreadable": unreadable})
    for name in ("misperception", "evidence", *ERROR_CLASSES):
        index.add_share(result, name, errors, (name in (cause, ERROR_CLASSES[cause]) for cause in causes))
    return result


def readable(
    samples: Sequence[ScoredSample], fact: Literal["scores", "consistency", "error"]
) -> tuple[list[ScoredSample], list[Any], int]:
    """Return the samples that have this judgment, the judgments, and the number that were unreadable."""
    asked = [(item, item.facts[fact]) for item in answered(samples) if fact in item.facts]
    read = [(item, value) for item, value in asked if value is not None]
    return [item for item, _ in read], [value for _, value in read], len(asked) - len(read)
