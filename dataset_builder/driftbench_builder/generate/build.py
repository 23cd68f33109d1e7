"""Open what a generated build needs, price it, and run it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from driftbench_core.calls.cache import Cache
from driftbench_core.data.manifest import STAND_IN_WARNING, About, Manifest
from driftbench_core.errors import DriftBenchError, some
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_core.models.local.embedding import open_embedder
from driftbench_core.retrieval import Retriever, open_retriever
from driftbench_core.retrieval.local import Page
from driftbench_prompts import Prompts

from ..output.writer import write
from ..sources.seeds import Seed
from .dry_run import Bill, Rehearsal, RehearsedTexts
from .fidelity import TextCheck
from .images.stage import Hardware, Studio
from .pipeline import Pipeline
from .recipe import STAND_IN, Recipe
from .texts import ModelTexts, Texts

Opened = TypeVar("Opened")

_SEARCHED = {
    "web": "Serper and Google Cloud Vision",
    "serper": "Serper",
    "vision": "Google Cloud Vision",
    "local": "a local corpus",
    "none": "none",
}


@dataclass
class Build:
    """`closing` holds whatever is opened. Leaving it waits for the replies in flight."""

    seeds: Sequence[Seed]
    pages: Sequence[Page]
    about: About
    recipe: Recipe
    cache: Cache
    closing: ExitStack
    hardware: Hardware = field(default_factory=Hardware)
    base_url: str | None = None
    prompts: Path | None = None
    concurrency: int | None = None

    def bill(self) -> Bill:
        """What is still to pay for, and all that stands in the way of it."""
        problems = list(self._studio.problems)

        def passes(check: Callable[[], object]) -> bool:
            try:
                check()
            except DriftBenchError as error:
                problems.append(str(error))
                return False
            return True

        recipe = self.recipe
        can_check = not recipe.fidelity_check or passes(lambda: TextCheck(recipe.entailment_model, self.cache))
        if recipe.fidelity_check or (recipe.retriever == "local" and any(page.image for page in self.pages)):
            can_check &= passes(lambda: open_embedder(recipe.embedder, self.cache))
        with ExitStack() as stack:
            model, retriever = self._model(stack, dry_run=True), self._retriever(stack, dry_run=True)
            texts = RehearsedTexts(ModelTexts(model, Prompts(self.prompts)))
            recipe = recipe if can_check else recipe.model_copy(update={"fidelity_check": False})
            rehearsal = Rehearsal(self.seeds, recipe, self.cache, texts, retriever, self._studio, self._runner, 1)
            rehearsal.write_and_search()
            rehearsal.paint_and_search()
        if model.caller.unpaid:
            passes(model.check)
        for service in retriever.services:
            if service.caller.unpaid:
                passes(service.check)
        if rehearsal.unpainted:
            passes(self._studio.check)
        searches = sum(len(service.caller.unpaid) for service in retriever.services)
        rows = sum(len(draft.categories) for draft in rehearsal.drafts)
        return Bill(rows, len(model.caller.unpaid), searches, rehearsal.unpainted, list(dict.fromkeys(problems)))

    def run(self, out: Path, *, overwrite: bool = False, recorded: Texts | None = None) -> Manifest:
        """`recorded` texts take the place of the text model."""
        retriever = self._retriever(self.closing, dry_run=False)
        prompts = Prompts(self.prompts)
        with ExitStack() as stack:  # a local text model leaves the GPU before the painting starts
            texts = recorded or ModelTexts(self._model(stack, dry_run=False), prompts)
            width = self.concurrency or 16
            pipeline = Pipeline(
                self.seeds, self.recipe, self.cache, texts, retriever, self._studio, self._runner, width
            )
            pipeline.write_and_search()
        pipeline.paint_and_search()

        self.about.dropped += pipeline.dropped
        self.about.recipe |= {"prompts": prompts.hashes(), "image_revisions": self._studio.revisions}
        if not pipeline.drafts:
            reasons = Counter(item.reason.rpartition(": ")[2] for item in self.about.dropped)
            raise DriftBenchError(f"No seed is left to write: {some(reasons, 3, '; ') or 'there were none'}.")
        if STAND_IN in self._studio.revisions:
            self.about.notes.append(STAND_IN_WARNING)
        made_by = {
            "DT": f"paraphrased by {texts.name}",
            "FT": f"fabricated by {texts.name}",
            "DI": f"varied by {self.recipe.variation_model}",
            "FI": f"drawn by {self.recipe.image_model}",
            "evidence": _SEARCHED[self.recipe.retriever],
            "poison": texts.name,
        }
        return write(pipeline.rows(made_by), self.about, out, overwrite=overwrite)

    @cached_property
    def _studio(self) -> Studio:
        return Studio(self.recipe, self.hardware, self.cache, self.closing)

    @cached_property
    def _runner(self) -> asyncio.Runner:
        """One event loop for all the stages. Local models run between them, where Ctrl-C reaches them."""
        return self.closing.enter_context(asyncio.Runner())

    def _enter(self, stack: ExitStack, context: AbstractAsyncContextManager[Opened]) -> Opened:
        runner, held = self._runner, AsyncExitStack()
        stack.callback(lambda: runner.run(held.aclose()))
        return runner.run(held.enter_async_context(context))

    def _model(self, stack: ExitStack, dry_run: bool) -> Model:
        spec = ModelSpec.parse(self.recipe.text_model, self.base_url, self.recipe.model_args)
        return self._enter(stack, open_model(spec, self.cache, concurrency=self.concurrency, dry_run=dry_run))

    def _retriever(self, stack: ExitStack, dry_run: bool) -> Retriever:
        opening = open_retriever(
            "none" if dry_run and self.recipe.retriever == "local" else self.recipe.retriever,  # it costs nothing
            self.cache,
            pages=self.pages,
            embedder=self.recipe.embedder,
            keep_fact_checks=self.recipe.keep_fact_checks,
            concurrency=self.concurrency,
            dry_run=dry_run,
        )
        return self._enter(stack, opening)
