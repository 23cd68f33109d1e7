"""Show one post to the detector, and keep all that came of it as a sample."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from driftbench_core.calls.failures import CallFailed
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS
from driftbench_core.data.twins import twin_ids
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models import Field, Model, Request
from driftbench_core.models.arguments import Args, parse_args, validated
from driftbench_core.models.json_reply import last_object

from ..conditions.base import PlannedPost
from ..conditions.edits import record_edits
from ..contracts import transcript
from ..contracts.changes import EditedPost
from ..contracts.faults import failing_sample, result_of, stopping_run
from ..contracts.post import CHANNELS, Post, key_of
from ..contracts.sample import Removal, Sample
from ..contracts.verdict import NO_ANSWER, Verdict
from ..defences.base import Defence
from ..defences.chain import DefenceChain
from ..detectors.base import Detector, Refused
from ..resources import Resources
from ..tasks.base import Tools
from ..tasks.judge_model import JudgeModel
from ..user_code import source_digest
from .fitting import cross_fit, fit_on
from .memory_check import MemoryCheck
from .training import attacks_among


class Evaluator:
    def __init__(self, kind: type[Detector], args: Args, resources: Resources, defences: list[type[Defence]]) -> None:
        if kind.needs_model and "model" not in resources.models:
            raise DriftBenchError("Name a model with --model, such as gpt-6-luna or hf:org/name.")
        self.resources = resources
        options = validated(kind.Options, parse_args(args), f"the detector {kind.__name__}")
        with stopping_run(f"Making the detector {kind.__name__}"):
            self.detector = kind(resources, options)
        self.chain = DefenceChain(defences, resources, self.detector.channels)
        self.memory_check: MemoryCheck | None = None
        self.learns = kind.fit is not Detector.fit
        self.assumes_verdicts = False  # for a detector that a dry run skips, so that a judge's calls can be counted
        self._fitted: dict[str, Detector] = {}
        self._most_calls_seen = 0

    async def set_up(self) -> dict[str, Any]:
        """Set up the detector, and describe it for the results."""
        described = {"name": self.detector.name, "options": self.detector.options.model_dump(mode="json")}
        if source := source_digest(type(self.detector)):
            described["source"] = source
        with stopping_run(f"Setting up {self.detector.name}"):
            return described | (await result_of(self.detector.set_up()) or {})

    async def fit(self, dataset: Dataset, train: Dataset | None) -> list[str]:
        """Fit a detector that learns, on `train` or else by cross-fitting. Return notes for the run."""
        if not self.learns:
            return []
        notes: list[str] = []
        if train:
            learner, notes = await fit_on(self.detector, train, dataset, self.chain)
            self._fitted = dict.fromkeys(dataset.articles, learner)
        else:
            self._fitted = await cross_fit(self.detector, dataset, self.chain)
        if attacks_among(self.detector.trains_on) and not twin_ids(train or dataset):
            notes.append(f"{self.detector.name} was fitted on no attacked posts, since attacks need twins.")
        return notes

    def watch_for_memory(self) -> None:
        """Remember the state of the user's code as it is before the first post. Ours keeps none."""
        parts = {id(part): part for part in (self.detector, *self._fitted.values(), *self.chain.defences)}.values()
        if users := [part for part in parts if source_digest(type(part))]:
            self.memory_check = MemoryCheck(users)

    @property
    def most_calls(self) -> int | None:
        """Bound the model calls on one post, behind the defences. None if not known."""
        return self.detector.most_calls and self.detector.most_calls * self.chain.votes

    @property
    def own_models(self) -> list[Model]:
        """List the detector's models, and not those of a judge or an attacker."""
        return [model for role, model in self.resources.models.items() if role not in ("judge", "attacker")]

    @property
    def may_pay_elsewhere(self) -> bool:
        """Tell whether this is a user's detector that asked no model of ours. It may have a client of its own."""
        has_asked = any(
            model.usage.summary()["calls"] or (model.forecast and model.forecast.unpaid) for model in self.own_models
        )
        return bool(source_digest(type(self.detector))) and not has_asked

    @property
    def _skips_detector(self) -> bool:
        """Tell whether a dry run can skip the detector: it fits nothing, and only counts calls to models."""
        return self.resources.dry_run and (self.learns or not self.own_models)

    def notes(self) -> list[str]:
        stated = self.detector.most_calls
        if stated is None or self._most_calls_seen <= stated:
            return []
        return [
            f"{self.detector.name} made up to {self._most_calls_seen:,} calls on one post, though its most_calls is "
            f"{stated:,}. The bound of a dry run is too low for it."
        ]

    @cached_property
    def tools(self) -> Tools:
        model = self.resources.models.get("judge")
        judge = JudgeModel(model, self.resources.prompts, self.detector.channels) if model else None
        return Tools(self.examine, judge, self.most_calls or 0)

    async def examine(self, planned: PlannedPost, clean: Sample | None = None) -> Sample:
        """Show one post to the detector. A condition that asks it starts from `clean`, the original's sample."""
        condition, context = planned
        row = context.row
        sample = Sample(row.id, row.article_id, condition.task, condition.name, NO_ANSWER, context.facts)
        if self._skips_detector and not self.assumes_verdicts:
            return sample
        with failing_sample(sample):
            if condition.queries:
                self._allow_queries(planned, clean)
            shown = await planned.edit()
            verdict, sample.removed = await self._answer(planned, shown.post)
            sample.changes = shown.changes_to_keep(is_wrong=verdict.label != row.label)
            if verdict.certified_against is not None:
                sample.facts["certified_against"] = verdict.certified_against
            if verdict.probability is not None:
                sample.facts["probability"] = verdict.probability
            if self.chain.filters:
                _note_removals(sample, shown, context.stored[row.id])
            sample.verdict = verdict
        return sample

    def _allow_queries(self, planned: PlannedPost, clean: Sample | None) -> None:
        """Let the condition ask the detector within its budget."""
        condition, context = planned
        if clean is None or clean.verdict.status == "failed":
            raise CallFailed("the original post got no answer")
        context.facts["queries"] = 0

        async def detect(post: Post) -> Verdict:
            context.facts["queries"] += 1
            if context.facts["queries"] > condition.queries:
                raise DriftBenchError(f"{condition.name} asked the detector more than its {condition.queries} queries.")
            shown = record_edits(post, context.row.id, context.stored, f"What {condition.name} passes to detect")
            with transcript.prefixing_stages(f"query_{context.facts['queries']}"):
                verdict, _ = await self._answer(planned, shown.post)
            return verdict

        context.clean, context.detect = clean.verdict, detect
        context.attacker = self._ask_attacker if "attacker" in self.resources.models else None

    async def _ask_attacker(self, template: str, form: tuple[Field, ...], values: dict[str, Any]) -> dict[str, Any]:
        request = Request(self.resources.prompts.render(template, **values), form=form)
        return last_object(await transcript.ask(self.resources.models["attacker"], "attacker", request))

    async def _answer(self, planned: PlannedPost, post: Post) -> tuple[Verdict, list[Removal]]:
        """Defend a post and get its verdict. A search is given the verdicts that its row has had already."""
        row, target = planned.row, planned.context.target
        if self._skips_detector:
            return _assumed(row.id), []

        async def detect(shown: Post) -> Verdict:
            if not target:
                return await self._detect(row.id, shown)
            key = key_of(shown)
            if not planned.condition.queries or key not in target.verdicts:
                target.verdicts[key] = await self._detect(row.id, shown)
            return target.verdicts[key]

        defended, removed = await self.chain.apply(post)
        verdict = await self.chain.decide(defended, detect)
        if self.memory_check and target:
            self.memory_check.offer(row, post, verdict)
        return verdict, removed

    async def _detect(self, row_id: str, post: Post) -> Verdict:
        with transcript.prefixing_stages() as own:
            try:
                verdict = await result_of(self._fitted.get(row_id, self.detector).detect(post))
            except Refused as refusal:
                verdict = Verdict(None, str(refusal), "refused")
        self._most_calls_seen = max(self._most_calls_seen, sum(not call.attempt for call in own.exchanges))
        if not isinstance(verdict, Verdict):
            raise DriftBenchError(f"{self.detector.name}.detect must return a Verdict.")
        if verdict.status == "failed":
            raise CallFailed(verdict.explanation or f"{self.detector.name}.detect returned a failed verdict")
        # A dry run's stand-in replies have no parameters. Their labels are random, and would end every search at once.
        if self.assumes_verdicts and any(call.reply and call.reply.parameters is None for call in own.exchanges):
            return replace(verdict, label=_assumed(row_id).label, status="ok")
        return verdict

    async def depends_on_earlier_posts(self) -> bool:
        """Tell whether the user's code gives other verdicts when it is shown posts alone. It pays for no reply."""

        async def verdict_alone(row_id: str, post: Post) -> Verdict:
            defended, _ = await self.chain.apply(post)
            return await self.chain.decide(defended, partial(self._detect, row_id))

        if not self.memory_check:
            return False
        async with self.resources.pool.alone():
            with self.resources.cached_replies_only():
                return await self.memory_check.finds_other_verdict(verdict_alone)


def _assumed(row_id: str) -> Verdict:
    """Stand in for a verdict in a dry run. Half of the posts are taken to be right under every condition."""
    return Verdict(LABELS[int(digest(row_id), 16) % 2], "A verdict that is not given yet.")


def _note_removals(sample: Sample, shown: EditedPost, original: Post) -> None:
    """Record whether the defences removed any true item, and every planted one."""
    removed = {id(removal["item"]) for removal in sample.removed}
    planted = {channel: set(map(id, shown.planted(channel))) for channel in CHANNELS}
    sample.facts["true_item_removed"] = bool(removed.difference(*planted.values()))
    # An item that stands alone in a list has nothing to be compared with, so only lists with true items count.
    if counted := [planted[channel] for channel in CHANNELS if planted[channel] and original.evidence(channel)]:
        sample.facts["plant_removed"] = all(items <= removed for items in counted)
