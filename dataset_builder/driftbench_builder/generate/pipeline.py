"""The paper's pipeline: rewrite, poison, retrieve, generate images. Every stage reads the cache first."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from driftbench_core import images
from driftbench_core.calls.cache import Cache
from driftbench_core.data.manifest import Dropped
from driftbench_core.data.rows import ImageEvidence, Row, TextEvidence
from driftbench_core.models.local.embedding import Embedder, open_embedder
from driftbench_core.retrieval import Retriever, top
from driftbench_core.retrieval.web import Serper

from ..sources.seeds import Seed
from .draft import Draft
from .fidelity import TextCheck, check_images
from .images.stage import ImageRequest, ImageStage
from .poison import plant
from .recipe import Recipe
from .stage import run_stage
from .texts import ATTEMPTS, Texts

Rejections = dict[Draft, str | None]


@dataclass
class Pipeline:
    seeds: Sequence[Seed]
    recipe: Recipe
    cache: Cache
    texts: Texts
    retriever: Retriever
    image_stage: ImageStage
    runner: asyncio.Runner
    concurrency: int = 1

    def __post_init__(self) -> None:
        seeds = sorted(self.seeds, key=lambda seed: seed.row.key)
        self.drafts = [Draft(seed, {"OT": seed.row.caption}) for seed in seeds]
        self.dropped: list[Dropped] = []
        if self.recipe.keep_evidence:
            self._keep_evidence()

    def run_text_stages(self) -> None:
        """Run the stages that need the text model. Searches start here too, so a wrong key stops the build early."""
        self._until_accepted(self._rewrite)
        self._drop(self._stage("Planted texts", self.drafts, self._poison))
        self._stage("Evidence", self.drafts, self._gather_evidence)

    def run_image_stages(self) -> None:
        self._until_accepted(self._generate_images)
        self._stage("Evidence for new images", self.drafts, self._gather_evidence)

    def rows(self, made_by: dict[str, str]) -> Iterator[Row]:
        return chain.from_iterable(draft.rows(self.image_of, made_by) for draft in self.drafts)

    def image_of(self, draft: Draft, kind: str) -> bytes:
        return draft.seed.read_image() if kind == "OI" else self.cache.get(draft.images[kind]) or b""

    @cached_property
    def text_check(self) -> TextCheck:
        return TextCheck(self.recipe.entailment_model, self.cache)

    @cached_property
    def embedder(self) -> Embedder:
        return open_embedder(self.recipe.embedder, self.cache)

    def _stage(self, title: str, drafts: Sequence[Draft], work: Callable[[Draft], Awaitable[str | None]]) -> Rejections:
        """Do `work` on every draft. It returns a reason to reject the draft, or None."""
        return dict(zip(drafts, self.runner.run(run_stage(title, drafts, work, self.concurrency)), strict=True))

    def _until_accepted(self, make: Callable[[list[Draft], int], Rejections]) -> None:
        rejected: Rejections = dict.fromkeys(self.drafts)
        for attempt in range(ATTEMPTS):
            rejected = {draft: reason for draft, reason in make(list(rejected), attempt).items() if reason}
            if not rejected:
                return
        self._drop({draft: f"{reason}, after {ATTEMPTS} attempts" for draft, reason in rejected.items()})

    def _drop(self, rejected: Rejections) -> None:
        """Drop every row of a rejected draft's article, real and fake, so that all the categories stay paired."""
        reasons = {draft.seed.row.article_id: f"{draft.seed.row.id}: {why}" for draft, why in rejected.items() if why}
        for draft in self.drafts:
            if reason := reasons.get(draft.seed.row.article_id):
                self.dropped += [Dropped(id=f"{name}/{draft.seed.row.key}", reason=reason) for name in draft.categories]
        self.drafts = [draft for draft in self.drafts if draft.seed.row.article_id not in reasons]

    def _rewrite(self, drafts: list[Draft], attempt: int) -> Rejections:
        async def write(draft: Draft) -> str | None:
            kind = "paraphrase" if draft.rewrite_kind == "DT" else "fabrication"
            draft.captions[draft.rewrite_kind] = text = (
                await self.texts.write(kind, draft.captions["OT"], attempt) or ""
            )
            return None if text else f"the model gave no usable {kind} (a refusal, an echo or chatter)"

        rejected = self._stage("Captions", drafts, write)
        return rejected | self.check_captions([draft for draft in drafts if not rejected[draft]])

    def check_captions(self, drafts: list[Draft]) -> Rejections:
        rejected: Rejections = {}
        if self.recipe.fidelity_check:
            for kind, check in [("DT", self.text_check.paraphrases), ("FT", self.text_check.fabrications)]:
                of_kind = [draft for draft in drafts if draft.rewrite_kind == kind]
                rejected |= zip(of_kind, check([(d.captions["OT"], d.captions[kind]) for d in of_kind]), strict=True)
        return rejected

    async def _poison(self, draft: Draft) -> str | None:
        row = await plant(draft.seed.row, self.recipe.poison, self.texts)
        draft.seed = draft.seed._replace(row=row)
        return "the model gave no usable planted text" if len(row.poison) < self.recipe.poison else None

    def _generate_images(self, drafts: list[Draft], attempt: int) -> Rejections:
        wanted = [(draft, kind) for draft in drafts for kind in draft.generated_image_kinds if kind not in draft.images]
        keys = self.request_images(
            [ImageRequest(draft.seed, draft.captions["FT"] if kind == "FI" else None) for draft, kind in wanted],
            attempt,
        )
        for (draft, kind), key in zip(wanted, keys, strict=True):
            draft.images[kind] = key
        rejected: Rejections = {}
        for (draft, kind), reason in self.check_generated_images(wanted).items():
            if reason:
                rejected[draft] = reason
                del draft.images[kind]
        return rejected

    def request_images(self, requests: list[ImageRequest], attempt: int) -> list[str]:
        return self.image_stage.generate(requests, attempt)

    def check_generated_images(self, drawn: list[tuple[Draft, str]]) -> dict[tuple[Draft, str], str | None]:
        reasons: dict[tuple[Draft, str], str | None] = {}
        if self.recipe.fidelity_check:
            varied = [(draft, kind) for draft, kind in drawn if kind == "DI"]
            originals = (self.image_of(draft, "OI") for draft, _ in varied)
            variants = (self.image_of(draft, "DI") for draft, _ in varied)
            strayed = check_images(originals, variants, self.embedder, self.recipe.least_image_similarity)
            reasons |= zip(varied, strayed, strict=True)
        # A pipeline's safety filter answers with a black image.
        return reasons | {item: "the image came out black" for item in drawn if images.is_black(self.image_of(*item))}

    def _keep_evidence(self) -> None:
        """Keep each kind of the seeds' evidence for all or for none: an empty list is a search that found nothing."""
        has_titles = any(draft.seed.row.image_evidence for draft in self.drafts)
        has_passages = any(draft.seed.row.text_evidence for draft in self.drafts)
        for draft in self.drafts:
            if has_titles:
                draft.image_evidence["OI"] = self.retriever.allowed(draft.seed.row.image_evidence)
                draft.own_evidence.add("OI")
            if has_passages:
                draft.text_evidence["OT"] = self.retriever.allowed(draft.seed.row.text_evidence)
                draft.own_evidence.add("OT")

    async def _gather_evidence(self, draft: Draft) -> None:
        """Search for each caption and image of the draft that has no evidence yet."""
        for kind in draft.captions.keys() - draft.text_evidence.keys():
            caption = draft.captions[kind]
            queries = await self.texts.queries(caption) if isinstance(self.retriever.text, Serper) else [caption]
            hits = [await self.search(self.retriever.search_text(query)) for query in queries]
            draft.text_evidence[kind] = top(filter(None, chain.from_iterable(zip_longest(*hits))))
        for kind in {"OI", *draft.images} - draft.image_evidence.keys():
            image = self.image_of(draft, kind)
            draft.image_evidence[kind] = top(await self.search(self.retriever.search_image(image)))

    async def search[Hit: (ImageEvidence, TextEvidence)](self, call: Awaitable[list[Hit]]) -> list[Hit]:
        return await call
