"""What the backend hands the engine."""

from dataclasses import dataclass

from ..chat import Request

CONTINUOUS_BATCH_SIZE, WHOLE_BATCH_SIZE = 64, 16


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    max_tokens: int
