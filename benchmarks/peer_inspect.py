"""The same exported posts under inspect-ai."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import includes

folder, url = Path(sys.argv[1]), sys.argv[2]
samples = [
    Sample(
        [ChatMessageUser(content=[ContentText(text=post["prompt"]), ContentImage(image=str(folder / post["image"]))])],
        target="real" if post["id"].startswith("R") else "fake",
    )
    for post in map(json.loads, (folder / "posts.jsonl").read_text().splitlines())
]
(log,) = inspect_ai.eval(
    inspect_ai.Task(samples, scorer=includes()),
    model="openai-api/bench/m",
    model_base_url=url,
    model_args={"api_key": "none"},
    max_connections=64,
    log_images=False,
    display="none",
)
sys.exit(log.status != "success")
