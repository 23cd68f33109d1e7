"""Ask a chat model for a paraphrase, a fabrication, a planted text or search queries."""

from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from driftbench_core.calls.failures import NotCached
from driftbench_core.calls.ledger import Ledger
from driftbench_core.files import digest
from driftbench_core.models import Model, ModelSpec, Request, open_model
from driftbench_core.models.arguments import Args
from driftbench_core.models.cost.prices import GivenPrice
from driftbench_core.retrieval.queries import QUERY_FORM, read_queries
from driftbench_prompts import Prompts

from .extraction import plain_text

ATTEMPTS = 3
PLACEHOLDER = "[not written yet] "


@dataclass(frozen=True)
class TextModel:
    """The chat model that writes a build's texts, and how the build's calls are made."""

    name: str
    model_args: Args = None
    base_url: str | None = None
    prompts: Path | None = None
    concurrency: int | None = None
    price: GivenPrice | None = None
    max_cost: float | None = None
    cache_dir: Path | None = None

    @cached_property
    def spec(self) -> ModelSpec:
        return ModelSpec.parse(self.name, self.base_url, self.model_args)

    def open(self, ledger: Ledger, *, dry_run: bool) -> AbstractAsyncContextManager[Model]:
        return open_model(self.spec, ledger, concurrency=self.concurrency, dry_run=dry_run, price=self.price)


class Texts(Protocol):
    name: str

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        """Write the text that the prompt `kind` asks for, or None if this attempt gave nothing usable."""

    async def queries(self, caption: str) -> list[str]: ...


class ModelTexts:
    def __init__(self, model: Model, prompts: Prompts) -> None:
        self.name: str = model.client.identity["name"]
        self._model = model
        self._prompts = prompts

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        request = Request(self._prompts.render(kind, caption=caption, **values), attempt=attempt)
        return plain_text(await self._model.ask(request), caption, request.text)

    async def queries(self, caption: str) -> list[str]:
        prompt = self._prompts.render("queries", caption=caption, first_view=None)
        return read_queries(await self._model.ask(Request(prompt, form=QUERY_FORM)), caption)


class DryRunTexts(ModelTexts):
    """Gives a placeholder for each text that is not in the cache."""

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        with suppress(NotCached):
            return await super().write(kind, caption, attempt, **values)
        return PLACEHOLDER + digest(kind, caption, values)

    async def queries(self, caption: str) -> list[str]:
        with suppress(NotCached):
            return await super().queries(caption)
        return [PLACEHOLDER + digest(caption, number) for number in range(3)]
