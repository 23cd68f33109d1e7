"""A chat request, its reply, and what answers one."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, Protocol


class Field(NamedTuple):
    """One key of the JSON object that a prompt asks for. Without choices it is free text."""

    name: str
    choices: tuple[str | int, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    image: bytes | None = field(default=None, repr=False)
    form: tuple[Field, ...] = ()  # constrains a local model's reply; API models only read the prompt
    attempt: int = 0  # raise it to ask the same thing again on purpose
    shares_image: bool = False  # the service is to keep the image in its prompt cache, or read it from there


class Reply(NamedTuple):
    text: str
    finish_reason: str | None = "stop"
    refused: bool = False  # as marked by the API; a refusal in words is ordinary text
    input_tokens: int = 0
    output_tokens: int = 0  # thinking included
    model: str | None = None  # the name that the server answered under
    reasoning: str = ""  # scratch work that the server sent beside the text
    thinking_tokens: int = 0
    max_tokens: int | None = None  # the cap that it was written under; None for the most that the model can write
    parameters: dict[str, Any] | None = None  # as they were sent
    received: str | None = None  # the UTC date
    fake_probability: float | None = None  # where it chose between the labels real and fake, and the odds are known
    tier: str | None = None  # "batch", or the service tier that it was billed under
    cache_read_tokens: int = 0  # of the input, in the service's own cache
    cache_write_tokens: int = 0

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    def improves_on(self, other: "Reply") -> bool:
        """Whether the other was cut off, and this one was not, or had more room."""
        return other.cut_off and (not self.cut_off or (self.max_tokens or inf) > (other.max_tokens or inf))


class Backend(Protocol):
    identity: dict[str, Any]  # all that can change a reply, as the user asked for it
    cache_identity: dict[str, Any]  # the same with the default token cap: a finished reply serves every cap
    version_1_identity: dict[str, Any]  # the identity in the keys of a cache of format 1
    max_tokens: int | None
    has_default_cap: bool
    concurrency: int
    tier: str | None  # the service tier that its calls ask for

    def check(self) -> None:
        """Raise, without a call, what is known to stop every call."""

    async def check_key(self) -> None:
        """Raise if the service rejects the key. It costs nothing."""

    async def served_weights(self) -> dict[str, Any] | None:
        """What a server says of the weights behind the model's name, if anything."""

    def accepts(self, cached: Reply) -> bool:
        """Whether a cached reply may be reused. If not, the request is sent again."""

    async def complete(self, request: Request, max_tokens: int | None) -> Reply: ...

    async def close(self) -> None: ...
