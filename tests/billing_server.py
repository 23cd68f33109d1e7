"""A loopback service that keeps its own account, by OpenAI's documented rules for tiers, batches and prompt caching."""

import asyncio
import io
import json
import math
import zlib
from collections import Counter

from aiohttp import web
from PIL import Image

from batch_servers import OpenAiServer
from helpers import any_stage

TIERS = {"default": 1, "flex": 0.5, "batch": 0.5, "priority": 2}


class BillingServer(OpenAiServer):
    def __init__(self):
        super().__init__()
        self.script = self.reply
        self.price = {"input": 10, "output": 100}  # dollars per million tokens
        self.has_tiers = True  # else it ignores service_tier
        self.thinking = 0  # tokens that a reply needs at most before its text; each needs at least 60% of them
        self.thinks_outside_cap = False
        self.answer_tokens = 20
        self.seconds = 0.002
        self.bills = []  # dollars for each request
        self.input_dollars = 0
        self.finished = Counter()  # how often each request got a finished reply
        self.prefixes = Counter()  # in the prompt cache, with how often each was read

    @property
    def dollars(self):
        return sum(self.bills)

    async def answer(self, body, request):
        body["tier"] = "batch" if "/batches" in request.path else body.get("service_tier", "default")
        return await super().answer(body, request)

    async def think(self):
        await asyncio.sleep(self.seconds)

    async def reply(self, call):
        cap = call.body.get("max_tokens") or call.body.get("max_completion_tokens") or 10**6
        thinking = round(self.thinking * (0.6 + zlib.crc32(call.text.encode()) % 41 / 100))
        counted = self.answer_tokens + (0 if self.thinks_outside_cap else thinking)
        written = min(counted, cap) + (thinking if self.thinks_outside_cap else 0)
        given, read, stored, prefix = self.prompt_tokens(call)
        tier = call.body["tier"] if self.has_tiers or call.body["tier"] == "batch" else "default"
        for_input = TIERS[tier] * self.price["input"] * (given - 0.9 * read + 0.25 * stored) / 1e6
        self.input_dollars += for_input
        self.bills.append(for_input + TIERS[tier] * self.price["output"] * written / 1e6)
        if tier != "batch":
            await self.think()
        if stored:
            self.prefixes[prefix] += 0
        self.finished[call.body["model"], call.text, call.image] += counted <= cap
        message = {"content": any_stage(call) if counted <= cap else None}
        usage = {"prompt_tokens": given, "completion_tokens": written}
        usage["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": stored}
        answer = {"choices": [{"message": message, "finish_reason": "stop" if counted <= cap else "length"}]}
        named_tier = {"service_tier": tier} if self.has_tiers and tier != "batch" else {}
        return web.json_response(answer | {"model": call.body["model"], "usage": usage} | named_tier)

    def prompt_tokens(self, call):
        """All of them, those read from the prompt cache, those written to it, and the prefix that is cached."""
        content = call.body["messages"][0]["content"]
        parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        width, height = Image.open(io.BytesIO(call.image)).size if call.image else (0, 0)
        image_tokens = round(1.2 * math.ceil(width / 32) * math.ceil(height / 32))
        sizes = [len(part["text"]) // 4 if part["type"] == "text" else image_tokens for part in parts]
        ends = [place + 1 for place, part in enumerate(parts) if "prompt_cache_breakpoint" in part]
        if call.body.get("prompt_cache_options", {}).get("mode") != "explicit":
            ends.append(len(parts))
        if not (call.body["model"].startswith("gpt-6") and ends and (tokens := sum(sizes[: ends[-1]])) >= 1024):
            return sum(sizes), 0, 0, None
        prefix = zlib.crc32(json.dumps(parts[: ends[-1]]).encode())
        if prefix in self.prefixes:
            self.prefixes[prefix] += 1
            return sum(sizes), tokens, 0, prefix
        return sum(sizes), 0, tokens, prefix
