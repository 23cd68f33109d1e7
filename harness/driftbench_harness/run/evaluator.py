"""Show one post to the detector, and keep all that came of it as a sample."""

from typing import Any

from driftbench_core.calls.caller import CallFailed
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import Field, Request
from driftbench_core.models.arguments import Args, parse_args, validated
from driftbench_core.models.json_reply import last_object

from ..conditions.base import Trial, checked_post
from ..contracts import transcript
from ..contracts.changes import changes_in
from ..contracts.faults import failing_sample, result_of, stopping_run
from ..contracts.post import Post
from ..contracts.sample import Sample
from ..contracts.verdict import Verdict
from ..detectors.base import Detector, Refused
from ..detectors.resources import Resources
from ..tasks.base import Tools
from ..tasks.judge_model import JudgeModel
from ..user_code import source_digest
from .cross_fitting import cross_fit


class Evaluator:
    def __init__(self, kind: type[Detector], args: Args, resources: Resources) -> None:
        if kind.needs_model and "model" not in resources.models:
            raise DriftBenchError("Name a model with --model, such as gpt-6-luna or hf:org/name.")
        self.resources = resources
        options = validated(kind.Options, parse_args(args), f"the detector {kind.__name__}")
        with stopping_run(f"Making the detector {kind.__name__}"):
            self.detector = kind(resources, options)
        self.learns = kind.fit is not Detector.fit
        self._fitted: dict[str, Detector] = {}

    async def set_up(self) -> dict[str, Any]:
        """The detector as the results describe it."""
        described = {"name": self.detector.name, "options": self.detector.options.model_dump(mode="json")}
        if source := source_digest(type(self.detector)):
            described["source"] = source
        with stopping_run(f"Setting up {self.detector.name}"):
            return described | (await result_of(self.detector.set_up()) or {})

    async def fit(self, dataset: Dataset) -> None:
        if self.learns:
            self._fitted = await cross_fit(self.detector, dataset)

    def tools(self) -> Tools:
        model = self.resources.models.get("judge")
        judge = JudgeModel(model, self.resources.prompts, self.detector.channels) if model else None
        return Tools(self.examine, judge, self.detector.most_calls or 0)

    async def examine(self, trial: Trial, clean: Verdict | None = None) -> Sample:
        """`clean` is the verdict on the original post, which a condition that asks the detector starts from."""
        condition, context = trial
        row, failed = context.row, Verdict(None, status="failed")
        sample = Sample(row.id, row.article_id, condition.task, condition.name, failed, context.facts)
        if self.learns and self.resources.dry_run:  # it was not fitted
            return sample
        with failing_sample(sample):
            known = self._allow_queries(trial, clean or failed) if condition.queries else {}
            post = await trial.post()
            sample.verdict = known[post] if known and post in known else await self._detect(row.id, post)
            if sample.verdict.certified_against is not None:
                sample.facts["certified_against"] = sample.verdict.certified_against
            # Only failures are shown in a report, so only they need a thumbnail of a new image.
            is_wrong = sample.verdict.label != row.label
            sample.changes = changes_in(post, row.id, context.stored, keep_thumbnail=is_wrong)
        return sample

    def _allow_queries(self, trial: Trial, clean: Verdict) -> dict[Post, Verdict]:
        """Let the condition ask the detector within its budget. Returns the verdicts so far, as they come."""
        condition, context = trial
        if clean.status == "failed":
            raise CallFailed("the original post got no answer")
        known = {context.stored[context.row.id]: clean}
        context.facts["queries"] = 0

        async def detect(post: Post) -> Verdict:
            context.facts["queries"] += 1
            if context.facts["queries"] > condition.queries:
                raise DriftBenchError(f"{condition.name} asked the detector more than its {condition.queries} queries.")
            post = checked_post(post, f"What {condition.name} passes to detect")
            if post not in known:
                with transcript.prefixing_stages(f"query_{context.facts['queries']}"):
                    known[post] = await self._detect(context.row.id, post)
            return known[post]

        context.clean, context.detect = clean, detect
        context.attacker = self._ask_attacker if "attacker" in self.resources.models else None
        return known

    async def _ask_attacker(self, template: str, form: tuple[Field, ...], values: dict[str, Any]) -> dict[str, Any]:
        request = Request(self.resources.prompts.render(template, **values), form=form)
        return last_object(await transcript.ask(self.resources.models["attacker"], "attacker", request))

    async def _detect(self, row_id: str, post: Post) -> Verdict:
        try:
            verdict = await result_of(self._fitted.get(row_id, self.detector).detect(post))
        except Refused as refusal:
            return Verdict(None, str(refusal), "refused")
        if not isinstance(verdict, Verdict):
            raise DriftBenchError(f"{self.detector.name}.detect must return a Verdict.")
        return verdict
