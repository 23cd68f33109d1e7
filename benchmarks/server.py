"""A loopback chat server: python benchmarks/server.py PORT LATENCY_SECONDS [faults]

Its label depends only on the request, so every run on the same posts has the same results.
"""

import asyncio
import json
import random
import re
import sys
import zlib
from collections import Counter

from aiohttp import web

PORT, LATENCY, FAULTY = int(sys.argv[1]), float(sys.argv[2]), len(sys.argv) > 3
FAULTS = {"429": 0.05, "500": 0.05, "dropped": 0.01, "malformed": 0.01, "hung": 0.002, "answered": 0.878}

draw = random.Random(0)
seen = Counter()


def story(body):
    """The last words of the prompt that are from the data, so that a search for it finds as much as a real one."""
    return " ".join([f"A scripted story number {zlib.crc32(body)}", *re.findall(r"word\d+", body.decode())[-15:]])


async def chat(request):
    body = await request.read()
    fault = draw.choices([*FAULTS], [*FAULTS.values()])[0] if FAULTY else "answered"
    seen[fault] += 1
    await asyncio.sleep(60 if fault == "hung" else LATENCY)
    if fault in ("429", "500"):
        return web.json_response(
            {"error": {"message": "scripted"}}, status=int(fault), headers={"retry-after-ms": "20"}
        )
    if fault == "dropped":
        request.transport.abort()
    if fault == "malformed":
        return web.Response(text='{"choices": [')
    answer = {"label": ["real", "fake"][zlib.crc32(body[:2000]) % 2], "explanation": "A scripted reply. " * 12}
    content = story(body) if request.path.startswith("/text") else json.dumps(answer)
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    usage = {"prompt_tokens": 900, "completion_tokens": 60, "total_tokens": 960}
    return web.json_response(
        {"id": "0", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}
    )


async def counts(_):
    return web.json_response(seen)


app = web.Application(client_max_size=2**26)
app.add_routes([web.post("/{any:.*}/chat/completions", chat), web.get("/counts", counts)])
web.run_app(app, host="127.0.0.1", port=PORT, print=None, access_log=None, handler_cancellation=True)
