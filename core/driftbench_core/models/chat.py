"""A chat request, its reply, and what answers one."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


class Field(NamedTuple):
    """One key of the JSON object that a prompt asks for. Without choices it is free text."""

    name: str
    choices: tuple[str | int, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    image: bytes | None = field(default=None, repr=False)
    form: tuple[Field, ...] = ()  # local models are held to it; API models only read the prompt
    attempt: int = 0  # raise it to ask the same thing again on purpose


class Reply(NamedTuple):
    text: str
    finish_reason: str | None = "stop"
    refused: bool = False  # as marked by the API; a refusal in words is ordinary text
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None  # the name that the server answered under

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


class Backend(Protocol):
    identity: dict[str, Any]  # all that can change a reply: it is in the cache key and in the results
    concurrency: int

    def check(self) -> None:
        """Raise, without a call, what is known to stop every call."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
