"""Loopback servers that follow the documented states of OpenAI's Batch API and Anthropic's Message Batches."""

import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from servers import Chat, error


@dataclass
class Batch:
    id: str
    requests: dict  # chat bodies, by custom id
    size: int
    metadata: dict = field(default_factory=dict)
    file: str = ""
    end: str = "completed"
    finished: int | None = None  # rows that are answered before it ends; all by default
    polls: int = 0
    rows: dict | None = None  # once it has ended: (status, body), or None for a row that it did not get to


class BatchServer(Chat):
    """`calls` has every row that was answered. `on_create(batch)` may change the batch, or answer in its place."""

    def __init__(self):
        super().__init__()
        self.batches = {}
        self.ordinary_calls = 0
        self.on_create = lambda batch: None
        self.most_queued = None  # requests
        self.is_paused = False
        self.poll_errors = 0
        self.deleted = set()  # files, or Anthropic's batches

    async def handle(self, request):
        path = request.path.removeprefix("/v1/")
        if path == "models" or path == "chat/completions":
            self.ordinary_calls += request.method == "POST"
            return await super().handle(request)
        if self.key and not self.has_key(request.headers):
            return error(401, "Incorrect API key")
        return await self.route(request, *path.removeprefix("messages/").split("/"))

    def queued(self):
        return sum(
            len(batch.requests) for batch in self.batches.values() if batch.rows is None and batch.end != "failed"
        )

    def is_full_with(self, batch):
        return self.most_queued is not None and self.queued() + len(batch.requests) > self.most_queued

    def listed(self, request):
        newest_first = list(reversed(self.batches))
        after = request.query.get("after") or request.query.get("after_id")
        rest = newest_first[newest_first.index(after) + 1 :] if after else newest_first
        page = rest[: min(int(request.query.get("limit", 20)), 2)]
        data = [self.described(self.batches[name], request) for name in page]
        return web.json_response({"data": data, "has_more": len(rest) > len(page), "last_id": (page or [None])[-1]})

    async def polled(self, request, name):
        if self.poll_errors:
            self.poll_errors -= 1
            return error(503, "Busy")
        if name not in self.batches:
            return error(404, "No such batch")
        batch = self.batches[name]
        batch.polls += not self.is_paused
        polls_to_end = 3 if len(self.batches) <= 3 else 1  # the first batches pass through every state
        if batch.polls >= polls_to_end and batch.rows is None:
            batch.rows = dict.fromkeys(() if batch.end == "failed" else reversed(batch.requests))  # in any order
            for key in list(batch.rows)[: batch.finished]:
                response = await self.answer(batch.requests[key], request)
                batch.rows[key] = response.status, json.loads(response.text)
        return web.json_response(self.described(batch, request))


def json_lines(rows):
    return web.Response(body="".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode())


class OpenAiServer(BatchServer):
    def __init__(self):
        super().__init__()
        self.files = {}

    def has_key(self, headers):
        return headers.get("Authorization") == f"Bearer {self.key}"

    async def route(self, request, kind, name=None, content=None):
        if kind == "files" and content:
            return self.results(*name.split("-"))
        if kind == "files" and name:
            self.deleted.add(name)
            return web.json_response({"id": name, "deleted": bool(self.files.pop(name, None))})
        if kind == "files":
            form = await request.post()
            assert form["purpose"] == "batch"
            self.files[name := f"file{id(form)}{len(self.batches)}"] = form["file"].file.read()
            return web.json_response({"id": name})
        if name:
            return await self.polled(request, name)
        if request.method == "GET":
            return self.listed(request)
        asked = await request.json()
        lines = [json.loads(line) for line in self.files[asked["input_file_id"]].splitlines()]
        assert {(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}
        requests = {line["custom_id"]: line["body"] for line in lines}
        assert (len(requests), asked["completion_window"]) == (len(lines), "24h")
        file = asked["input_file_id"]
        batch = Batch(f"batch{len(self.batches)}", requests, len(self.files[file]), asked["metadata"], file)
        batch.end = "failed" if self.is_full_with(batch) else batch.end
        self.batches[batch.id] = batch
        return self.on_create(batch) or web.json_response(self.described(batch, request))

    def described(self, batch, request):
        fields = {"id": batch.id, "metadata": batch.metadata, "input_file_id": batch.file}
        if batch.rows is None:
            return fields | {"status": ["validating", "in_progress", "finalizing"][min(batch.polls, 2)]}
        if batch.end == "failed":
            code = "token_limit_exceeded" if self.most_queued else "invalid_model"
            return fields | {"status": "failed", "errors": {"data": [{"code": code, "message": code}]}}
        kinds = {"output" if row and row[0] == 200 else "error" for row in batch.rows.values()}
        completed = sum(bool(row and row[0] == 200) for row in batch.rows.values())
        fields["request_counts"] = {
            "total": len(batch.rows),
            "completed": completed,
            "failed": len(batch.rows) - completed,
        }
        return fields | {"status": batch.end} | {f"{kind}_file_id": f"{batch.id}-{kind}" for kind in kinds}

    def results(self, name, kind):
        expired = {"code": "batch_expired", "message": "Not in time."}
        return json_lines(
            {
                "custom_id": key,
                "response": row and {"status_code": row[0], "body": row[1]},
                "error": None if row else expired,
            }
            for key, row in self.batches[name].rows.items()
            if bool(row and row[0] == 200) == (kind == "output")
        )


class AnthropicServer(BatchServer):
    def has_key(self, headers):
        return headers.get("x-api-key") == self.key and "Authorization" not in headers

    async def route(self, request, kind, name=None, results=None):
        assert request.headers["anthropic-version"]
        if results:
            batch = self.batches[name]
            return json_lines({"custom_id": key, "result": self.result(batch, row)} for key, row in batch.rows.items())
        if name and request.method == "DELETE":
            self.deleted.add(name)
            return web.json_response({"id": name, "type": "message_batch_deleted"})
        if name:
            return await self.polled(request, name)
        if request.method == "GET":
            return self.listed(request)
        asked = (await request.json())["requests"]
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", line["custom_id"]) for line in asked)
        requests = {line["custom_id"]: self.as_chat(line["params"]) for line in asked}
        batch = Batch(f"msgbatch{len(self.batches)}", requests, request.content_length)
        if self.is_full_with(batch):
            return error(429, "Too many requests in the queue", type="rate_limit_error")
        self.batches[batch.id] = batch
        return self.on_create(batch) or web.json_response(self.described(batch, request))

    def as_chat(self, params):
        """Check a native request, and give its images the form in which `Chat` reads them."""
        required = {"model", "messages", "max_tokens"}
        assert required <= params.keys() <= required | {"temperature", "system", "tools", "tool_choice"}
        for message in params["messages"]:
            assert message.keys() == {"role", "content"}
            assert message["role"] in ("user", "assistant")
            if isinstance(message["content"], str):
                continue
            for part in message["content"]:
                if part["type"] == "image":
                    assert part["source"]["type"] == "base64"
                    url = "data:{media_type};base64,{data}".format(**part["source"])
                    part.update(type="image_url", image_url={"url": url})
        return params

    def described(self, batch, request):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        for key in batch.requests:
            counts["processing" if batch.rows is None else self.result(batch, batch.rows[key])["type"]] += 1
        fields = {"id": batch.id, "type": "message_batch", "request_counts": counts}
        if batch.rows is None:
            return fields | {"processing_status": "in_progress"}
        url = f"{request.url.origin()}/v1/messages/batches/{batch.id}/results"
        return fields | {"processing_status": "ended", "results_url": url}

    def result(self, batch, row):
        if row is None:
            return {"type": "canceled" if batch.end == "cancelled" else "expired"}
        status, body = row
        if status != 200:
            kind = "invalid_request_error" if status == 400 else "api_error"
            return {"type": "errored", "error": {"type": "error", "error": body["error"] | {"type": kind}}}
        (choice,), usage = body["choices"], body["usage"]
        content = choice["message"]["content"]  # a script may give native blocks
        reason = choice["finish_reason"]
        message = {
            "model": body["model"],
            "content": content if isinstance(content, list) else [{"type": "text", "text": content}],
            "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(reason, reason),
            "usage": {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]},
        }
        return {"type": "succeeded", "message": message}
