"""LEMMA (Xuan et al., 2024): a first opinion, a gate, evidence if it is wanted, then a category."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from driftbench_core import loop
from driftbench_core.data.rows import TextEvidence
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models import Field, Reply
from driftbench_core.models.json_reply import last_object
from driftbench_core.retrieval import top
from driftbench_core.retrieval.corpus_file import read_corpus
from driftbench_core.retrieval.queries import QUERY_FORM, read_queries
from driftbench_core.retrieval.sites import is_untrusted
from driftbench_core.text import plain_name

from ..contracts.post import Channel, Post, passage
from ..contracts.verdict import Verdict
from .base import Detector, Options, answer_text

CATEGORIES = ("true", "satire", "misleading content", "text image contradiction", "manipulated content", "unverified")
_BY_NAME = {plain_name(name): name for name in CATEGORIES} | {"satireparody": "satire", "parody": "satire"}
_GATE_FORM = (Field("needs_evidence", ("yes", "no")),)


class LemmaOptions(Options):
    search: Literal["stored", "serper", "local"] = "stored"
    corpus: Path | None = None


class Lemma(Detector):
    Options = LemmaOptions
    name = "LEMMA"

    @property
    def channels(self) -> tuple[Channel, ...]:
        return ("image", "text") if self.options.search == "stored" else ("image",)

    @property
    def most_calls(self) -> int:
        return 3 if self.options.search == "stored" else 6

    async def set_up(self) -> dict[str, Any] | None:
        if (self.options.search == "local") != bool(self.options.corpus):
            raise DriftBenchError("LEMMA takes search=local and corpus=FILE together.")
        if self.options.search == "stored":
            return None
        pages = [page._replace(image=None) for page in read_corpus(self.options.corpus)] if self.options.corpus else []
        self._retriever = await self.resources.open_retriever(self.options.search, pages)
        return {"corpus": digest(pages)} if pages else None

    async def detect(self, post: Post) -> Verdict:
        direct = await self.ask(self.render("lemma_direct", post), post.image, stage="direct")
        prompt = self.render("lemma_gate", post, first_view=answer_text(direct))
        gate = await self.ask(prompt, post.image, stage="gate", form=_GATE_FORM)
        if plain_name(str(last_object(gate).get("needsevidence", answer_text(gate)))) in ("no", "false", "0"):
            return Verdict.from_reply(direct)

        passages = post.text_evidence if self.options.search == "stored" else await self._search(post, direct)
        prompt = self.render("lemma_refine", post, passages=passages, titles=post.image_evidence)
        refined = await self.ask(
            prompt, post.image, stage="refine", form=(Field("category", CATEGORIES), Field("explanation"))
        )
        answer = last_object(refined)
        last_line = "" if refined.cut_off else answer_text(refined).rpartition("\n")[2].rpartition(":")[2]
        category = _BY_NAME.get(plain_name(str(answer.get("category", last_line))))
        if category is None:
            return Verdict.from_reply(refined)
        if category == "unverified":
            return Verdict.from_reply(direct)
        return Verdict("real" if category == "true" else "fake", answer.get("explanation") or answer_text(refined))

    async def _search(self, post: Post, direct: Reply) -> Sequence[str]:
        prompt = self.render("queries", post, first_view=answer_text(direct))
        headline, *questions = read_queries(
            await self.ask(prompt, post.image, stage="queries", form=QUERY_FORM), post.caption
        )
        queries = [f"fake news {headline}", *questions]
        hits: dict[str | None, TextEvidence] = {}
        for results in await loop.gather_or_cancel(map(self._retriever.search_text, queries)):
            for hit in top(hit for hit in results if not is_untrusted(hit)):
                hits.setdefault(hit["title"], hit)
        if not hits:
            return []
        kept = await self._on_topic(f"{headline} {post.caption}"[:200], list(hits.values()))
        by_query = [[passage(hit) for hit in kept if hit["query"] == query] for query in queries]

        form = tuple(Field(f"passage_{number}") for number in (1, 2, 3))
        reply = await self.ask(self.render("lemma_extract", post, hits=by_query[0]), stage="extract", form=form)
        extracted = (last_object(reply).get(plain_name(field.name)) for field in form)
        return [str(text)[:250] for text in extracted if text] + [text for texts in by_query[1:] for text in texts[:2]]

    async def _on_topic(self, story: str, hits: list[TextEvidence]) -> list[TextEvidence]:
        """Ask the model which hits are on the story. Only a clear "drop" drops one."""
        shown = [f"{hit['title']}: {(hit['snippet'] or '')[:150]}" for hit in hits]
        form = tuple(Field(f"hit_{number + 1}", ("keep", "drop")) for number in range(len(hits)))
        reply = await self.ask(
            self.resources.prompts.render("lemma_filter", story=story, hits=shown), stage="filter", form=form
        )
        answer = last_object(reply)
        return [hit for number, hit in enumerate(hits, 1) if plain_name(str(answer.get(f"hit{number}"))) != "drop"]
