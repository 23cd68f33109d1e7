"""OpenAI's Batch API."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from types import ModuleType
from typing import Any, Final

import openai
from pydantic_core import to_json

from ...calls.failures import Transient
from ..api.connection import Connection
from .service import EXPIRED_STATUS, OpenBatch, ResultLine, State

_ENDPOINT: Final = "/v1/chat/completions"
_TAG = "driftbench"
_MAX_SECONDS_TO_PROCESS = 1800
_STATES = {"completed": State.ENDED, "expired": State.ENDED, "cancelled": State.CANCELLED, "failed": State.REJECTED}


class OpenAiBatches:
    sdk: ModuleType = openai
    tags_batches = True
    max_requests = 50_000
    max_bytes = 100_000_000  # half of what is allowed, since a batch is put together in memory

    def __init__(self, connection: Connection) -> None:
        self._client = connection.openai.with_options(timeout=600)
        # Azure's batches are not under a deployment, which each row names as its model.
        resource, _, self._deployment = connection.url.partition("?")[0].partition("/openai/deployments/")
        if self._deployment:
            self._client = self._client.with_options(base_url=f"{resource}/openai/v1", set_default_query={})

    def line(self, key: str, body: dict[str, Any]) -> bytes:
        body["model"] = self._deployment or body["model"]
        return to_json({"custom_id": key, "method": "POST", "url": _ENDPOINT, "body": body}, ensure_ascii=True)

    async def newest(self) -> str | None:
        return next((batch.id for batch in (await self._client.batches.list(limit=1)).data), None)

    async def prepare(self, lines: list[bytes]) -> str:
        file = await self._client.files.create(file=(f"{_TAG}.jsonl", b"\n".join([*lines, b""])), purpose="batch")
        for _ in range(_MAX_SECONDS_TO_PROCESS):
            if file.status not in ("pending", "running"):
                break
            await asyncio.sleep(1)
            file = await self._client.files.retrieve(file.id)
        return file.id

    async def create(self, prepared: str, token: str) -> str:
        batch = await self._client.batches.create(
            input_file_id=prepared, endpoint=_ENDPOINT, completion_window="24h", metadata={_TAG: token}
        )
        return batch.id

    async def find(self, batch: OpenBatch) -> list[str]:
        async for listed in self._client.batches.list(limit=100):
            if (listed.metadata or {}).get(_TAG) == batch.token:
                return [listed.id]
            if listed.id == batch.after:
                break
        return []

    async def status(self, batch_id: str) -> tuple[State, str]:
        batch = await self._client.batches.retrieve(batch_id)
        errors = (batch.errors.data if batch.errors else None) or []
        if batch.status == "failed" and any(str(error.code).endswith("_limit_exceeded") for error in errors):
            return State.QUEUE_FULL, ""
        return _STATES.get(batch.status, State.RUNNING), next((str(error.message) for error in errors), "")

    async def results(self, batch_id: str) -> AsyncIterator[ResultLine]:
        batch = await self._client.batches.retrieve(batch_id)
        for row in (replies := await self._read(batch.output_file_id)):
            yield row
        # A batch may say that it has ended before it names its files.
        is_empty = batch.status == "completed" and not (batch.output_file_id or batch.error_file_id)
        if is_empty or (batch.request_counts and len(replies) < batch.request_counts.completed):
            raise Transient("they lack some replies.")
        with suppress(openai.NotFoundError):  # these rows were not billed
            for row in await self._read(batch.error_file_id):
                yield row

    async def delete(self, batch_id: str) -> None:
        batch = await self._client.batches.retrieve(batch_id)
        for file_id in filter(None, [batch.input_file_id, batch.output_file_id, batch.error_file_id]):
            await self._client.files.delete(file_id)

    async def _read(self, file_id: str | None) -> list[ResultLine]:
        # As bytes: a text would also be split at the Unicode separators that a reply may hold.
        content = (await self._client.files.content(file_id)).content if file_id else b""
        return [
            ResultLine(row["custom_id"], response["status_code"], response.get("body"))
            if (response := row.get("response"))
            else ResultLine(row["custom_id"], EXPIRED_STATUS, {"error": row.get("error")})
            for row in map(json.loads, filter(bytes.strip, content.splitlines()))
        ]
