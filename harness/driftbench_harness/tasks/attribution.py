"""Find by experiment why a variant fails where its original passes: cross the content with the evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from driftbench_core import loop
from driftbench_core.calls.caller import CallFailed
from driftbench_core.data.rows import CONTROLLED, Family, Row, category_of, label_of

from ..contracts.post import Post, post_of
from ..contracts.sample import Outcome, Sample
from ..contracts.verdict import Verdict
from ..run.evaluator import Evaluator, keeping_faults
from ..scoring.metrics import OutcomeIndex, Slice, answered
from . import judge_model as judging
from .base import Task, Trial
from .judge import readable

# By whether the varied content alone, and the drifted evidence alone, make the detector fail.
CAUSES = {(True, False): "misperception", (False, True): "evidence", (True, True): "either", (False, False): "both"}


def crossed(content: Row, evidence: Row) -> Post:
    return replace(post_of(evidence), caption=content.caption, image=content.image)


class Attribution(Task):
    def trials(self, family: Family) -> Iterator[Trial]:
        controlled = [row for row in family.variants if row.category in CONTROLLED]
        return map(Trial, [family.original, *controlled] if family.original and controlled else [])

    async def analyse(self, family: Family, clean: Mapping[str, Sample], evaluator: Evaluator) -> list[Sample]:
        rows = [trial.row for trial in self.trials(family)]
        if not rows or not clean[rows[0].id].outcome().correct:
            return []
        outcomes = {row.id: clean[row.id].outcome() for row in rows}
        failing = [row for row in rows if not outcomes[row.id].correct and outcomes[row.id].status != "failed"]
        return await loop.together(self._cross(rows[0], row, clean, evaluator) for row in failing)

    async def _cross(self, original: Row, row: Row, clean: Mapping[str, Sample], evaluator: Evaluator) -> Sample:
        verdict = clean[row.id].verdict
        sample = Sample(row.id, row.article_id, "attribution", Verdict(verdict.label))
        with keeping_faults(sample):
            posts = {"varied_content": crossed(row, original), "drifted_evidence": crossed(original, row)}
            tried = await loop.together(evaluator.examine(row, post) for post in posts.values())
            for name, one in zip(posts, tried, strict=True):
                sample.transcript.exchanges += [replace(e, stage=f"{name}/{e.stage}") for e in one.transcript.exchanges]
                if one.verdict.status == "failed":
                    raise CallFailed(one.error or "")
                sample.facts[name] = one.verdict.label
            if "judge" in evaluator.resources.models and verdict.label:
                before, after = (judging.case_of(one, clean[one.id].verdict, evaluator) for one in (original, row))
                sample.facts["error"] = await judging.error_cause(evaluator, row, before, after)
        return sample

    def later_calls(self, row_id: str, evaluator: Evaluator) -> int:
        most = 2 * (evaluator.detector.most_calls or 0) + ("judge" in evaluator.resources.models)
        return most if category_of(row_id) in CONTROLLED else 0

    def score(self, index: OutcomeIndex) -> dict[str, Slice]:
        groups = {name: [name] for name in CONTROLLED if index.outcomes("detection", [name])} | {"all": [*CONTROLLED]}
        return {name: self._slice(index, index.outcomes("attribution", some)) for name, some in groups.items()}

    def _slice(self, index: OutcomeIndex, outcomes: Sequence[Outcome]) -> Slice:
        tried = answered(outcomes)
        result = Slice(counts={"n": len(tried), "failed": len(outcomes) - len(tried)})
        for name in CAUSES.values() if tried else ():
            result.figures[name] = index.average(tried, (cause_of(item) == name for item in tried)).share()
        # The judge names one class, so it can agree only where the experiment does too.
        single = [item for item in tried if cause_of(item) in ("misperception", "evidence")]
        judged, said, unreadable = readable(single, "error")
        result.counts |= {"judged": len(judged), "judge_unreadable": unreadable}
        if judged:
            agrees = (judging.ERROR_CLASSES[name] == cause_of(item) for item, name in zip(judged, said, strict=True))
            result.figures["judge_agreement"] = index.average(judged, agrees).share()
        return result


def cause_of(outcome: Outcome) -> str:
    facts, truth = outcome.facts or {}, label_of(outcome.id)
    return CAUSES[facts["varied_content"] != truth, facts["drifted_evidence"] != truth]
