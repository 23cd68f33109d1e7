"""Loopback servers. They test plumbing: no figure that comes from them is a model's result."""

import asyncio
import base64
import inspect
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web


@contextmanager
def serving(handler):
    """Serve every path with one aiohttp handler, and yield the URL."""
    loop = asyncio.new_event_loop()
    app = web.Application(client_max_size=2**27)
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@dataclass
class Call:
    number: int
    body: dict
    headers: dict
    text: str
    image: bytes | None
    transport: asyncio.Transport
    url: str

    @property
    def caption(self):
        return re.search(r"Caption: (.*)", self.text)[1]

    @property
    def items(self):
        return re.findall(r"^- (.*)", self.text, re.M)


def verdict(label, explanation="Scripted."):
    return json.dumps({"label": label, "explanation": explanation})


def completion(content, finish_reason="stop", tokens=(10, 3), **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return web.json_response({"model": "scripted-1", "choices": [choice], "usage": usage})


def error(status, message, headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


class Chat:
    """A chat-completions server. `script(call)` gives the reply's text, or a whole response."""

    def __init__(self):
        self.calls = []
        self.script = lambda call: verdict("real")
        self.url = None
        self.models = [{"id": "scripted"}, {"id": "other"}]
        self.key = None  # if set, every route asks for it

    async def handle(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return error(401, "Incorrect API key")
        if request.method == "GET":
            return web.json_response({"data": self.models})
        return await self.answer(await request.json(), request)

    async def answer(self, body, request):
        content = body["messages"][-1]["content"]
        parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "".join(part.get("text", "") for part in parts)
        urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        image = base64.b64decode(urls[0].partition(",")[2]) if urls else None
        call = Call(len(self.calls), body, dict(request.headers), text, image, request.transport, request.path_qs)
        self.calls.append(call)
        answer = self.script(call)
        answer = await answer if inspect.isawaitable(answer) else answer
        return completion(answer) if isinstance(answer, str) else answer


@contextmanager
def chat_server(kind=Chat):
    chat = kind()
    with serving(chat.handle) as url:
        chat.url = f"{url}/v1"
        yield chat


class Search:
    """Serper and Cloud Vision. `faults[path]` lists the (status, body) answers to give first."""

    def __init__(self):
        self.bodies = {}
        self.faults = {}

    async def handle(self, request):
        header = {"/serper": "X-API-KEY", "/vision": "X-Goog-Api-Key"}[request.path]
        if request.headers[header] != f"key-of-{request.path[1:]}":
            return web.json_response({"message": "Unauthorized.", "statusCode": 403}, status=403)
        self.bodies.setdefault(request.path, []).append(body := await request.json())
        if self.faults.get(request.path):
            status, answer = self.faults[request.path].pop(0)
            return web.json_response(answer, status=status)
        if request.path == "/serper":
            hits = [{"title": "Debunked", "link": "https://www.politifact.com/x"}, {"link": "https://untitled.org"}]
            hits += [
                {"title": f"{body['q']} {n}", "link": f"https://b.org/{n}", "snippet": "s" * 300} for n in range(7)
            ]
            return web.json_response(
                {"organic": [*hits[:3], {"title": "Thread", "link": "https://www.reddit.com/r"}, *hits[3:]]}
            )
        pages = [{"url": "https://a.org/1", "pageTitle": "<b>Cats</b> &amp; dogs"}, {"url": "https://a.org/2"}]
        pages.append({"url": "https://www.reuters.com/fact-check/x", "pageTitle": "Not so"})
        return web.json_response({"responses": [{"webDetection": {"pagesWithMatchingImages": pages}}]})
