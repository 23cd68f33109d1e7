"""Write the posts exactly as the tasks show them."""

import json
from pathlib import Path

from driftbench_core import images
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, replacing
from driftbench_prompts import Prompts

from ..detectors.vanilla import prompt
from ..run.plan import Plan

POSTS = "posts.jsonl"


def export(plan: Plan, out: Path) -> int:
    """Images are named by their content, which says nothing of the label."""
    if any(out.glob("*")):
        raise DriftBenchError(f"{out} is not empty. Name another folder with --out.")
    (out / "images").mkdir(parents=True)
    prompts, count = Prompts(), 0
    with replacing(out / POSTS) as file:
        for family in plan.families():
            for trial in plan.trials(family):
                post = plan.post(trial)
                fields = {
                    "id": trial.row.id,
                    "task": trial.task,
                    "dose": trial.dose,
                    "caption": post.caption,
                    "image": _save(post.image, out) if post.image else None,
                    "image_evidence": post.image_evidence,
                    "text_evidence": post.text_evidence,
                    "prompt": prompt(prompts, post, ("image", plan.attack.channel)),
                }
                file.write(json.dumps(fields) + "\n")
                count += 1
    return count


def _save(image: bytes, out: Path) -> str:
    data, media_type = images.sendable(image, images.ImageLimits())
    name = f"images/{digest(data)[:24]}.{media_type.partition('/')[2]}"
    if not (out / name).exists():
        (out / name).write_bytes(data)
    return name
