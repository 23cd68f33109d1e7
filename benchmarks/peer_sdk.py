"""A bare openai SDK loop over exported posts: no cache, no reading of replies, no scores."""

import asyncio
import base64
import json
import sys
from pathlib import Path

import openai


async def main(folder, url):
    slots = asyncio.Semaphore(64)

    async def ask(post):
        async with slots:
            image = "data:image/jpeg;base64," + base64.b64encode((folder / post["image"]).read_bytes()).decode()
            content = [{"type": "text", "text": post["prompt"]}, {"type": "image_url", "image_url": {"url": image}}]
            messages = [{"role": "user", "content": content}]
            return await client.chat.completions.create(model="m", messages=messages, temperature=0.1, max_tokens=1000)

    async with openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient()) as client:
        await asyncio.gather(*(ask(json.loads(line)) for line in (folder / "posts.jsonl").read_text().splitlines()))


asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
