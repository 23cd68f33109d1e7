"""A bare loop that embeds the distinct texts and images of exported posts, in sorted batches: no cache, no detector."""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoProcessor

from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DEFAULT_TEXT_EMBEDDER
from driftbench_core.models.local.weights import best_dtype

folder, dtype = Path(sys.argv[1]), best_dtype("cpu")
posts = [json.loads(line) for line in (folder / "posts.jsonl").read_text().splitlines()]
texts = sorted({text for post in posts for text in (post["caption"], *post["image_evidence"])})
passages = {text for post in posts for text in post["text_evidence"]}
SentenceTransformer(DEFAULT_TEXT_EMBEDDER, model_kwargs={"dtype": dtype}).encode([*passages.union(texts)])

if images := sorted({post["image"] for post in posts} - {None}):
    torch.set_grad_enabled(False)
    model = AutoModel.from_pretrained(DEFAULT_EMBEDDER, dtype=dtype)
    processor = AutoProcessor.from_pretrained(DEFAULT_EMBEDDER)
    for start in range(0, len(images), 8):
        opened = [Image.open(folder / name) for name in images[start : start + 8]]
        model.get_image_features(**processor(images=opened, return_tensors="pt").to(model.dtype))
    for start in range(0, len(texts), 32):
        padding = {"padding": "max_length", "max_length": 64, "truncation": True}
        model.get_text_features(**processor(text=texts[start : start + 32], return_tensors="pt", **padding))
