"""Run the pipeline without paying, to count its calls. Placeholders replace whatever is not in the cache."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass

from driftbench_core.calls.failures import NotCached
from driftbench_core.data.rows import ImageEvidence, TextEvidence
from driftbench_core.models.cost.forecast import Cost
from driftbench_core.text import dollars, plural

from .draft import Draft
from .images.stage import ImageRequest
from .pipeline import Pipeline, Rejections
from .texts import PLACEHOLDER


@dataclass
class BuildForecast:
    """What a build still has to pay for, and the problems that would stop it."""

    rows: int
    text_calls: int
    searches: int
    images: int
    text_cost: Cost
    search_dollars: float
    problems: list[str]

    def __str__(self) -> str:
        return (
            f"Still to pay for, for {plural(self.rows, 'row')}: {plural(self.text_calls, 'call')} to the text model, "
            f"{plural(self.searches, 'search', 'searches')} and {plural(self.images, 'image')}. "
            "Rejected texts and images add retries.\n"
            f"Text model: {self.text_cost}" + (f"\nSearches: {dollars(self.search_dollars)}." if self.searches else "")
        )


class DryRunPipeline(Pipeline):
    uncached_images = 0

    def check_captions(self, drafts: list[Draft]) -> Rejections:
        return super().check_captions([d for d in drafts if not d.captions[d.rewrite_kind].startswith(PLACEHOLDER)])

    def request_images(self, requests: list[ImageRequest], attempt: int) -> list[str]:
        keys = self.image_stage.keys(requests, attempt)
        self.uncached_images += sum(1 for key in keys if key not in self.cache)
        return keys

    def image_of(self, draft: Draft, kind: str) -> bytes:
        return super().image_of(draft, kind) or draft.images[kind].encode()

    def check_generated_images(self, drawn: list[tuple[Draft, str]]) -> dict[tuple[Draft, str], str | None]:
        return super().check_generated_images(
            [(draft, kind) for draft, kind in drawn if draft.images[kind] in self.cache]
        )

    async def search[Hit: (ImageEvidence, TextEvidence)](self, call: Awaitable[list[Hit]]) -> list[Hit]:
        with suppress(NotCached):
            return await call
        return []
