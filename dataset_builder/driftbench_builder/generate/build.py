"""Open what a generated build needs, estimate its cost, and run it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from driftbench_core.calls.cache import Cache
from driftbench_core.calls.ledger import Ledger
from driftbench_core.data.manifest import STAND_IN_WARNING, About, Manifest
from driftbench_core.defaults import DEFAULT_CONCURRENCY
from driftbench_core.errors import DriftBenchError, join_truncated
from driftbench_core.files import digest
from driftbench_core.models.local.embedding import open_embedder
from driftbench_core.models.usage import Usage
from driftbench_core.retrieval import Retriever, open_retriever
from driftbench_core.retrieval.local import Page
from driftbench_prompts import Prompts

from ..output.writer import write
from ..sources.seeds import Seed
from .dry_run import BuildForecast, DryRunPipeline
from .fidelity import TextCheck
from .images.stage import Hardware, ImageStage
from .pipeline import Pipeline
from .recipe import STAND_IN, Recipe
from .texts import DryRunTexts, ModelTexts, TextModel, Texts

_RETRIEVER_NAMES = {
    "web": "Serper and Google Cloud Vision",
    "serper": "Serper",
    "vision": "Google Cloud Vision",
    "local": "a local corpus",
    "none": "none",
}


@dataclass
class Build:
    """One generated build. It opens models and services on `exit_stack`, whose closing awaits the replies in flight."""

    seeds: Sequence[Seed]
    pages: Sequence[Page]
    about: About
    recipe: Recipe
    cache: Cache
    exit_stack: ExitStack
    text_model: TextModel
    hardware: Hardware = field(default_factory=Hardware)
    usage: Usage = field(default_factory=Usage, init=False)  # of the text model, once the build has run

    def dry_run(self) -> BuildForecast:
        """Count what is not in the cache, and collect every problem that would stop the build."""
        problems = list(self._image_stage.problems)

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
            can_check = passes(lambda: open_embedder(recipe.embedder, self.cache)) and can_check
        with ExitStack() as stack:
            model = self._enter(stack, self.text_model.open(self._ledger, dry_run=True))
            retriever = self._retriever(stack, dry_run=True)
            texts = DryRunTexts(model, Prompts(self.text_model.prompts))
            recipe = recipe if can_check else recipe.model_copy(update={"fidelity_check": False})
            pipeline = DryRunPipeline(self.seeds, recipe, self.cache, texts, retriever, self._image_stage, self._runner)
            pipeline.run_text_stages()
            pipeline.run_image_stages()
        assert model.forecast
        if model.forecast.unpaid:
            passes(model.client.backend.check)
        for service in retriever.services:
            if service.unpaid:
                passes(service.check)
        if pipeline.uncached_images:
            passes(self._image_stage.check)
        return BuildForecast(
            rows=sum(len(draft.categories) for draft in pipeline.drafts),
            text_calls=len(model.forecast.unpaid),
            searches=sum(len(service.unpaid) for service in retriever.services),
            images=pipeline.uncached_images,
            text_cost=model.forecast.cost(),
            search_dollars=sum(len(service.unpaid) * service.price for service in retriever.services),
            problems=list(dict.fromkeys(problems)),
        )

    def run(self, out: Path, *, overwrite: bool = False, recorded: Texts | None = None) -> Manifest:
        """Build the dataset and write it to `out`. `recorded` texts take the place of the text model."""
        retriever = self._retriever(self.exit_stack, dry_run=False)
        prompts = Prompts(self.text_model.prompts)
        with ExitStack() as stack:  # closed before the image stages, so that a local text model frees the GPU
            texts = recorded
            if texts is None:
                model = self._enter(stack, self.text_model.open(self._ledger, dry_run=False))
                texts, self.usage = ModelTexts(model, prompts), model.usage
            concurrency = self.text_model.concurrency or DEFAULT_CONCURRENCY
            pipeline = Pipeline(
                self.seeds, self.recipe, self.cache, texts, retriever, self._image_stage, self._runner, concurrency
            )
            pipeline.run_text_stages()
        pipeline.run_image_stages()

        self.about.dropped += pipeline.dropped
        self.about.recipe |= {"prompts": prompts.hashes(), "image_revisions": self._image_stage.revisions}
        if not pipeline.drafts:
            reasons = Counter(item.reason.rpartition(": ")[2] for item in self.about.dropped)
            raise DriftBenchError(f"No seed is left to write: {join_truncated(reasons, 3, '; ') or 'there were none'}.")
        if STAND_IN in self._image_stage.revisions:
            self.about.notes.append(STAND_IN_WARNING)
        made_by = {
            "DT": f"paraphrased by {texts.name}",
            "FT": f"fabricated by {texts.name}",
            "DI": f"varied by {self.recipe.variation_model}",
            "FI": f"drawn by {self.recipe.image_model}",
            "evidence": _RETRIEVER_NAMES[self.recipe.retriever],
        }
        return write(pipeline.rows(made_by), self.about, out, overwrite=overwrite)

    @cached_property
    def _ledger(self) -> Ledger:
        scope = digest("generate", [[seed.row.id, seed.row.caption] for seed in self.seeds])
        return self.exit_stack.enter_context(closing(Ledger(self.cache, self.text_model.max_cost, scope)))

    @cached_property
    def _image_stage(self) -> ImageStage:
        return ImageStage(self.recipe, self.hardware, self.cache, self.exit_stack)

    @cached_property
    def _runner(self) -> asyncio.Runner:
        """The event loop of all stages. Local models run outside it, so Ctrl-C interrupts them at once."""
        return self.exit_stack.enter_context(asyncio.Runner())

    def _enter[Opened](self, stack: ExitStack, context: AbstractAsyncContextManager[Opened]) -> Opened:
        runner, async_stack = self._runner, AsyncExitStack()
        stack.callback(lambda: runner.run(async_stack.aclose()))
        return runner.run(async_stack.enter_async_context(context))

    def _retriever(self, stack: ExitStack, dry_run: bool) -> Retriever:
        context = open_retriever(
            # Local searches are free, so a dry run skips them.
            "none" if dry_run and self.recipe.retriever == "local" else self.recipe.retriever,
            self._ledger,
            pages=self.pages,
            embedder=self.recipe.embedder,
            least_similarity=self.recipe.least_search_similarity,
            keep_fact_checks=self.recipe.keep_fact_checks,
            concurrency=self.text_model.concurrency,
            dry_run=dry_run,
        )
        return self._enter(stack, context)
