"""Find by experiment why a variant fails where its original passes: cross the content with the evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from driftbench_core import loop
from driftbench_core.calls.failures import CallFailed
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CONTROLLED, ORIGINALS, Article, Row, category_of, label_of, seed_of
from driftbench_core.errors import DriftBenchError

from ..conditions.base import Context, PlannedPost
from ..conditions.swaps import DriftedEvidence, VariedContent
from ..contracts.faults import failing_sample
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, Sample, ScoredSample
from ..contracts.verdict import Verdict
from ..options import PlanOptions
from ..scoring.metrics import GroupScores, SampleIndex, answered
from .base import PlanConfig, Task, Tools
from .judge import readable
from .judge_model import ERROR_CLASSES

# By whether the varied content alone, and the drifted evidence alone, make the detector fail.
CAUSES = {(True, False): "misperception", (False, True): "evidence", (True, True): "either", (False, False): "both"}


class Attribution(Task):
    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        super().__init__(dataset, options)
        counts = dataset.manifest.counts
        if not any(name in counts and ORIGINALS[label_of(name)] in counts for name in CONTROLLED):
            raise DriftBenchError(
                f"Attribution needs originals with their variants, which {dataset.manifest.name} lacks."
            )
        variants = {row_id for row_id in self.ids if category_of(row_id) in CONTROLLED and seed_of(row_id) in self.ids}
        self.ids = variants | set(map(seed_of, variants))

    async def analyse(
        self, article: Article, stored: Mapping[str, Post], clean: Mapping[str, Sample], tools: Tools
    ) -> list[Sample]:
        def failing() -> Iterator[Row]:
            for row in article.rows:
                if row.id in self.ids and row.parent_id and clean[row.parent_id].scored().correct:
                    sample = clean[row.id].scored()
                    if not sample.correct and sample.status != "failed":
                        yield row

        return await loop.gather_or_cancel(_cross(row, stored, clean, tools) for row in failing())

    def later_calls(self, row_id: str, tools: Tools) -> dict[str, int]:
        if row_id not in self.ids or seed_of(row_id) == row_id:
            return {}
        return {"model": 2 * tools.most_calls, "judge": 1 if tools.judge else 0}

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        groups = {name: [name] for name in CONTROLLED if index.verdicts(ORIGINAL, [name])} | {"all": [*CONTROLLED]}
        return {
            name: _group_scores(index, index.analyses("attribution", categories)) for name, categories in groups.items()
        }


async def _cross(row: Row, stored: Mapping[str, Post], clean: Mapping[str, Sample], tools: Tools) -> Sample:
    verdict = clean[row.id].verdict
    sample = Sample(row.id, row.article_id, "attribution", None, Verdict(verdict.label))
    with failing_sample(sample):
        swaps = (VariedContent(), DriftedEvidence())
        content, evidence = await loop.gather_or_cancel(
            tools.examine(PlannedPost(swap, Context(row, stored))) for swap in swaps
        )
        for swap in (content, evidence):
            staged = (replace(item, stage=f"{swap.condition}/{item.stage}") for item in swap.transcript.exchanges)
            sample.transcript.exchanges += staged
            if swap.verdict.status == "failed":
                raise CallFailed(swap.error or "")
        sample.facts = {"varied_content": content.verdict.label, "drifted_evidence": evidence.verdict.label}
        if tools.judge and verdict.label:
            before, after = (tools.judge.case(stored[key], clean[key].verdict) for key in (seed_of(row.id), row.id))
            sample.facts["error"] = await tools.judge.error_cause(row, before, after)
    return sample


def _group_scores(index: SampleIndex, samples: Sequence[ScoredSample]) -> GroupScores:
    tried = answered(samples)
    result = GroupScores(counts={"n": len(tried), "failed": len(samples) - len(tried)})
    for name in CAUSES.values():
        index.add_share(result, name, tried, (_cause_of(item) == name for item in tried))
    # The judge names one class, so it can agree only where the experiment does too.
    single = [item for item in tried if _cause_of(item) in ("misperception", "evidence")]
    judged, causes, unreadable = readable(single, "error")
    result.counts |= {"judged": len(judged), "judge_unreadable": unreadable}
    agrees = (ERROR_CLASSES[name] == _cause_of(item) for item, name in zip(judged, causes, strict=True))
    index.add_share(result, "judge_agreement", judged, agrees)
    return result


def _cause_of(sample: ScoredSample) -> str:
    truth = label_of(sample.id)
    return CAUSES[sample.facts["varied_content"] != truth, sample.facts["drifted_evidence"] != truth]
