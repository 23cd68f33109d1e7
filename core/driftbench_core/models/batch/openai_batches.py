"""OpenAI's Batch API."""

import json
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

import openai
from pydantic_core import to_json

from ..api.connection import Connection
from .service import EXPIRED_STATUS, OpenBatch, Row, State, Status

_ENDPOINT = "/v1/chat/completions"
_MARK = "driftbench"
_STATES = {"completed": State.ENDED, "expired": State.ENDED, "cancelled": State.CANCELLED, "failed": State.REJECTED}


class OpenAiBatches:
    sdk: ModuleType = openai
    most_requests = 50_000
    most_bytes = 100_000_000  # half of what is allowed, since a batch is put together in memory

    def __init__(self, connection: Connection) -> None:
        self._client = connection.openai.with_options(timeout=600)

    def line(self, key: str, body: dict[str, Any]) -> bytes:
        return to_json({"custom_id": key, "method": "POST", "url": _ENDPOINT, "body": body}, ensure_ascii=True)

    async def newest(self) -> str | None:
        return next((batch.id for batch in (await self._client.batches.list(limit=1)).data), None)

    async def prepare(self, lines: list[bytes]) -> str:
        content = b"\n".join([*lines, b""])
        return (await self._client.files.create(file=(f"{_MARK}.jsonl", content), purpose="batch")).id

    async def create(self, prepared: str, token: str) -> str:
        batch = await self._client.batches.create(
            input_file_id=prepared, endpoint="/v1/chat/completions", completion_window="24h", metadata={_MARK: token}
        )
        return batch.id

    async def find(self, batch: OpenBatch) -> list[str]:
        async for listed in self._client.batches.list(limit=100):
            if (listed.metadata or {}).get(_MARK) == batch.token:
                return [listed.id]
            if listed.id == batch.after:
                break
        return []

    async def status(self, batch_id: str) -> Status:
        batch = await self._client.batches.retrieve(batch_id)
        errors = (batch.errors.data if batch.errors else None) or []
        if batch.status == "failed" and any(str(error.code).endswith("_limit_exceeded") for error in errors):
            return Status(State.QUEUE_FULL)
        return Status(_STATES.get(batch.status, State.RUNNING), next((str(error.message) for error in errors), ""))

    async def rows(self, batch_id: str) -> AsyncIterator[Row]:
        batch = await self._client.batches.retrieve(batch_id)
        for file_id in filter(None, [batch.output_file_id, batch.error_file_id]):
            # As bytes: a text would also be split at the Unicode separators that a reply may hold.
            for line in filter(bytes.strip, (await self._client.files.content(file_id)).content.splitlines()):
                row = json.loads(line)
                if response := row.get("response"):
                    yield Row(row["custom_id"], response["status_code"], response.get("body"))
                else:
                    yield Row(row["custom_id"], EXPIRED_STATUS, {"error": row.get("error")})

    async def tidy(self, batch_id: str) -> None:
        await self._client.files.delete((await self._client.batches.retrieve(batch_id)).input_file_id)
