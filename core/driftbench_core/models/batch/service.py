"""What the queue needs of a batch API."""

from collections.abc import AsyncIterator
from enum import Enum, auto
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

EXPIRED_STATUS = 408  # a row that the service did not get to is like one that timed out


class OpenBatch(BaseModel):
    """Kept in the cache from just before a batch is submitted until its replies are there."""

    token: str  # our name for it
    ids: list[str] | None = None  # the service's; several where it is not sure which is ours
    after: str | None  # the service's newest batch before this one
    submitted: float  # seconds since 1970
    keys: list[str]
    parameters: dict[str, Any]
    max_tokens: int | None
    input_tokens: int  # estimated
    entry: str | None = None  # under which a cap holds back `most_dollars`
    most_dollars: float = 0
    was_missing: bool = False


class State(Enum):
    RUNNING = auto()
    ENDED = auto()  # also with some rows failed or expired
    CANCELLED = auto()
    QUEUE_FULL = auto()
    REJECTED = auto()


class Status(NamedTuple):
    state: State
    reason: str = ""


class Row(NamedTuple):
    """One result, as the chat API would have answered."""

    key: str
    status: int
    body: Any


class BatchService(Protocol):
    sdk: ModuleType
    most_requests: int
    most_bytes: int

    def line(self, key: str, body: dict[str, Any]) -> bytes:
        """One request of a batch, from the body of a chat request."""

    async def newest(self) -> str | None: ...

    async def prepare(self, lines: list[bytes]) -> Any:
        """Whatever can be done before the batch exists."""

    async def create(self, prepared: Any, token: str) -> str: ...

    async def find(self, batch: OpenBatch) -> list[str]:
        """The batches that may be this one, whose id was never recorded."""

    async def status(self, batch_id: str) -> Status: ...

    def rows(self, batch_id: str) -> AsyncIterator[Row]: ...

    async def tidy(self, batch_id: str) -> None:
        """Remove what was uploaded for a batch that has ended."""
