"""One system on one plan: a detector with its model and its defences, from set-up to a run folder."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.cost.prices import parse_prices
from driftbench_core.text import dollars, single_line
from driftbench_prompts import Prompts

from ..defences import find_defences
from ..defences.no_evidence import NoEvidence
from ..detectors import DETECTORS
from ..detectors.base import Detector
from ..options import EvalOptions
from ..pool import Pool
from ..resources import Resources
from . import version_3
from .arguments import model_specs
from .evaluator import Evaluator
from .folder import RunFolder, open_run_folder
from .gate import Gate
from .marks import Mark
from .naming import system_name
from .plan import Plan
from .precision import Precision
from .results import RUNS_FOLDER, DatasetInfo, Run, RunConfig, run_id
from .runner import run_articles
from .unreadable import stopping_if_unreadable


@dataclass
class System:
    name: str
    plan: Plan
    evaluator: Evaluator
    config: RunConfig
    train: Dataset | None
    allow_unreadable: bool

    @classmethod
    async def prepare(cls, options: EvalOptions, plan: Plan, pool: Pool, model_name: str | None = None) -> Self:
        """Set the system up, and check all that can be checked before the first call is paid for."""
        kind, defences = DETECTORS.find(options.detector), find_defences(options.defence)
        train = Dataset(options.train_dataset) if options.train_dataset else None
        if train and kind.fit is Detector.fit:
            raise DriftBenchError(
                f"--train-dataset is for a detector that learns, and {kind.__name__} has no fit method."
            )
        _check_judge(options, plan)
        specs = model_specs(options if kind.needs_model else replace(options, model=None))
        resources = Resources(pool, Prompts(options.prompts), options, parse_prices(options.price, specs))
        resources.most_planted = max((condition.dose for condition in plan.conditions), default=0)
        for role, spec in specs.items():
            await resources.open(role, spec)
        evaluator = Evaluator(kind, options.detector_args, resources, [NoEvidence] if options.closed_book else defences)
        config = RunConfig(
            **dict(plan.config),
            precision=options.precision,
            detector=await evaluator.set_up(),
            defences=await evaluator.chain.set_up(),
            trained_on=DatasetInfo.of(train) if train else None,
            models={role: opened.client.identity for role, opened in resources.models.items()},
        )
        planted_in = {channel for condition in plan.conditions for channel in condition.channels}
        if unread := planted_in - set(evaluator.detector.channels):
            raise DriftBenchError(
                f"As set up, {evaluator.detector.name} does not read {min(unread)} evidence, so it would "
                "never see the planted text. Change --channel, or the detector's arguments."
            )
        name = single_line(options.name or "") or system_name(
            config, evaluator.detector, specs.get("model"), model_name=model_name, has_prompts=bool(options.prompts)
        )
        detector_options = evaluator.detector.options.model_dump(mode="json")
        pool.ledger.accounts.add(version_3.account(plan.dataset, config, resources, detector_options))
        return cls(name, plan, evaluator, config, train, options.allow_unreadable)

    @property
    def resources(self) -> Resources:
        return self.evaluator.resources

    @property
    def run_id(self) -> str:
        prompts, options = self.resources.prompts, self.evaluator.detector.options
        # Another cache may hold other replies. The config hides an option that is named like a secret.
        inputs = [prompts.hashes(prompts.changed), self.resources.cache.id, options.model_dump(mode="json")]
        return run_id(self.plan.dataset, self.config, inputs)

    async def run(self, gate: Gate, output_path: str | Path | None, parent: Path = RUNS_FOLDER) -> Run:
        plan, resources, identifier, ledger = self.plan, self.resources, self.run_id, self.resources.pool.ledger
        with closing(gate), open_run_folder(output_path, self.name, identifier, plan.config, parent) as folder:
            notes = plan.notes + await self._show_posts(gate, folder)
            models = {role: opened.as_used() for role, opened in resources.models.items()}
            usage = {role: opened.usage.summary() for role, opened in resources.models.items()}
            articles = gate.finished if gate.finished < len(plan.order) else None
            is_precise = bool(gate.precision and gate.precision.was_reached)
            notes += [] if articles is None else [self._why_it_stopped(gate, is_precise)]
            run = Run.scored(
                folder.samples,
                plan.dataset,
                self.config.model_copy(update={"models": models, "articles": articles}),
                run_id=identifier,
                system=self.name,
                prompts=resources.prompts.hashes(),
                usage=usage,
                cost=None if self.evaluator.may_pay_elsewhere else resources.cost(),
                spent=None if ledger.cap is None else ledger.spent,
                notes=notes + self.evaluator.notes() + _mixed_parameters(usage) + folder.errors,
                error_notes=folder.errors,
                marks=await self._flags(),
                is_capped=articles is not None and not is_precise,
            )
            return folder.commit(run)

    async def _show_posts(self, gate: Gate, folder: RunFolder) -> list[str]:
        """Fit the detector, and record its samples. Return the notes on fitting."""
        async with self.resources.pool.working():
            notes = await self.evaluator.fit(self.plan.dataset, self.train)
            if "robustness" in self.plan.tasks:
                self.evaluator.watch_for_memory()
            if self.config.precision:
                gate.precision = Precision(self.config.precision, folder.samples, self.plan.config)
            with closing(gate), stopping_if_unreadable(folder.add, allowed=self.allow_unreadable) as keep:
                await run_articles(self.plan, self.evaluator, keep, self.name, gate)
        return notes

    async def _flags(self) -> list[Mark]:
        """Find what makes a robust accuracy void."""
        flags = {
            Mark.REMEMBERS: await self.evaluator.depends_on_earlier_posts(),
            Mark.SEARCHES_ELSEWHERE: "robustness" in self.plan.tasks and bool(self.resources.retrievers),
        }
        return [mark for mark, is_raised in flags.items() if is_raised]

    def _why_it_stopped(self, gate: Gate, is_precise: bool) -> str:
        done = f"a random {gate.finished:,} of the {len(self.plan.order):,} articles"
        ledger = self.resources.pool.ledger
        if is_precise:
            return f"Stopped at ±{self.config.precision:g} points, after {done}."
        if not gate.finished:
            raise DriftBenchError(
                f"The cap does not cover one whole article of {self.name}: {ledger}. Each call's worst case is held "
                "back, so raise --max-cost, or lower max_tokens."
            )
        return f"Stopped at the cap of {dollars(ledger.cap)}, after {done}. A higher --max-cost goes on from here."


def _check_judge(options: EvalOptions, plan: Plan) -> None:
    if "judge" in plan.tasks and not options.judge:
        raise DriftBenchError("The judge task needs a judge: pass --judge, such as gpt-6-luna.")
    if options.judge and not plan.tasks.keys() & {"judge", "attribution"}:
        tasks = ",".join([*plan.tasks, "judge"])
        raise DriftBenchError(f"--judge is for the judge and attribution tasks. Add one, as in --tasks {tasks}.")


def _mixed_parameters(usage: dict[str, dict[str, Any]]) -> list[str]:
    return [
        f"The {role}'s replies were not all sent with the same parameters: "
        + "; ".join(f"{sent['calls']:,} with {json.dumps(sent['parameters'])}" for sent in used["sent"])
        for role, used in usage.items()
        if len(used["sent"]) > 1
    ]
