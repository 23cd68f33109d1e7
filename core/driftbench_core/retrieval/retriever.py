"""One interface to text search and image search, on the web or in a local corpus."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from ..calls.ledger import Ledger
from ..data.rows import ImageEvidence, TextEvidence
from ..models.local.embedding import DEFAULT_EMBEDDER, open_embedder
from .local import LEAST_SIMILARITY, Corpus, Page
from .sites import is_fact_check
from .web import CloudVision, Serper, Service

TOP = 5

RetrieverName = Literal["web", "serper", "vision", "local", "none"]


@dataclass
class Retriever:
    """Searches by text and by image. It returns all hits, best first; a caller filters them and takes the `top`."""

    text: Serper | Corpus | None
    image: CloudVision | Corpus | None
    keep_fact_checks: bool
    searched: dict[str, float] = field(default_factory=dict)  # the price of each paid query that was answered

    @property
    def services(self) -> list[Service]:
        return [source for source in (self.text, self.image) if isinstance(source, Service)]

    async def search_text(self, query: str) -> list[TextEvidence]:
        hits = await self.text.search_text(query) if self.text else []
        if isinstance(self.text, Service):
            self.searched[query] = self.text.price
        return self.allowed(hit for hit in hits if hit["title"])

    async def search_image(self, image: bytes) -> list[ImageEvidence]:
        hits = await self.image.search_image(image) if self.image else []
        return self.allowed(hit for hit in hits if hit["title"])

    def allowed[Hit: (ImageEvidence, TextEvidence)](self, hits: Iterable[Hit]) -> list[Hit]:
        return [hit for hit in hits if self.keep_fact_checks or not is_fact_check(hit)]


def top[Hit: (ImageEvidence, TextEvidence)](hits: Iterable[Hit]) -> list[Hit]:
    """The first five hits with different titles."""
    distinct: dict[str | None, Hit] = {}
    for hit in hits:
        distinct.setdefault(hit["title"], hit)
    return list(distinct.values())[:TOP]


@asynccontextmanager
async def open_retriever(
    name: RetrieverName,
    ledger: Ledger,
    *,
    pages: Sequence[Page] = (),
    embedder: str = DEFAULT_EMBEDDER,
    least_similarity: float = LEAST_SIMILARITY,
    keep_fact_checks: bool = False,
    concurrency: int | None = None,
    dry_run: bool = False,
) -> AsyncIterator[Retriever]:
    if name == "local":
        pages = [page for page in pages if keep_fact_checks or not is_fact_check(page._asdict())]
        opened = open_embedder(embedder, ledger.cache) if any(page.image for page in pages) else None
        corpus = Corpus(pages, opened, least_similarity)
        retriever = Retriever(corpus, corpus, keep_fact_checks)
    else:
        retriever = Retriever(
            Serper(ledger, concurrency or 8, dry_run) if name in ("web", "serper") else None,
            CloudVision(ledger, concurrency or 8, dry_run) if name in ("web", "vision") else None,
            keep_fact_checks,
        )
    async with AsyncExitStack() as stack:
        for service in retriever.services:
            stack.push_async_callback(service.close)
        yield retriever
