"""Ask a chat model for a paraphrase, a fabrication, a planted text or search queries."""

from contextlib import suppress
from typing import Any, Protocol

from driftbench_core.calls.failures import NotCached
from driftbench_core.files import digest
from driftbench_core.models import Model, Request
from driftbench_core.retrieval.queries import QUERY_FORM, read_queries
from driftbench_prompts import Prompts

from .extraction import plain_text

ATTEMPTS = 3
PLACEHOLDER = "[not written yet] "


class Texts(Protocol):
    name: str

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        """The text that the prompt `kind` asks for, or None if this attempt gave nothing usable."""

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


class DryRunTexts:
    """A placeholder stands in for each text that is not in the cache."""

    def __init__(self, texts: Texts) -> None:
        self.name = texts.name
        self._texts = texts

    async def write(self, kind: str, caption: str, attempt: int, **values: Any) -> str | None:
        with suppress(NotCached):
            return await self._texts.write(kind, caption, attempt, **values)
        return PLACEHOLDER + digest(kind, caption, values)

    async def queries(self, caption: str) -> list[str]:
        with suppress(NotCached):
            return await self._texts.queries(caption)
        return [PLACEHOLDER + digest(caption, number) for number in range(3)]
