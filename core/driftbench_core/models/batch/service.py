"""What the queue needs of a batch API."""

from collections.abc import AsyncIterator
from enum import Enum, auto
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from ...calls.failures import CallFailed, Transient

EXPIRED_STATUS = 408  # a row that the service did not get to is like one that timed out


class Missing(Transient):
    """The service answered 404."""


class TooLarge(CallFailed):
    """The service answered 413."""


class OpenBatch(BaseModel):
    """The record of a batch. It is in the cache from before its calls are claimed until their replies are."""

    token: str  # our name for it
    parameters: dict[str, Any]
    max_tokens: int | None
    account: str | None = None  # in the ledger; cache format 3 did not record it
    size: int = 0  # requests
    after: str | None = None  # the service's newest batch before this one
    submitted: float = 0  # seconds since 1970, once it may exist
    ids: list[str] | None = None  # the service's
    is_uncertain: bool = False  # the ids are those of every batch that may be ours
    was_missing: bool = False


class State(Enum):
    RUNNING = auto()
    ENDED = auto()  # also with some rows failed or expired
    CANCELLED = auto()
    QUEUE_FULL = auto()
    REJECTED = auto()


class ResultLine(NamedTuple):
    """One result, as the chat API would have answered."""

    key: str
    status: int
    body: Any


class BatchService(Protocol):
    sdk: ModuleType
    max_requests: int
    max_bytes: int
    tags_batches: bool  # so that `find` is sure

    def line(self, key: str, body: dict[str, Any]) -> bytes:
        """One request of a batch, from the body of a chat request."""

    async def newest(self) -> str | None: ...

    async def prepare(self, lines: list[bytes]) -> Any:
        """Upload or assemble the requests: all that can be done before the batch exists."""

    async def create(self, prepared: Any, token: str) -> str: ...

    async def find(self, batch: OpenBatch) -> list[str]:
        """The batches that may be this one, whose id was never recorded."""

    async def status(self, batch_id: str) -> tuple[State, str]:
        """A batch's state, and the reason if it was rejected."""

    def results(self, batch_id: str) -> AsyncIterator[ResultLine]:
        """A batch's results. Raises unless every request that was billed is among them."""

    async def delete(self, batch_id: str) -> None:
        """Remove from the user's account a batch that has been read, or its files."""
