"""Write the posts exactly as the tasks show them."""

import json
from pathlib import Path

from driftbench_core import images
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, replacing
from driftbench_prompts import Prompts

from ..contracts.post import Channel
from ..detectors.vanilla import prompt
from ..run.plan import Plan

POSTS = "posts.jsonl"
EXPORTED_TASKS = ("detection", "contamination", "robustness")


def post_id(row_id: str, condition: str | None) -> str:
    """Make an id that hides the label and the condition. The prefix keeps spreadsheets from reading a number."""
    return f"post-{digest('post', row_id, condition)[:20]}"


def check_needs_no_detector(plan: Plan) -> None:
    asking = [name for name in plan.tasks if name not in EXPORTED_TASKS]
    asking += [condition.name for condition in plan.conditions if condition.queries]
    if asking:
        raise DriftBenchError(
            f"{asking[0]} builds on the detector's answers, so it cannot be exported or scored from predictions."
        )


def export(plan: Plan, out: Path) -> int:
    """Write the posts and count them. Images are named by content and posts sorted by id, to hide the labels."""
    check_needs_no_detector(plan)
    if any(out.glob("*")):
        raise DriftBenchError(f"{out} is not empty. Name another folder with --out.")
    (out / "images").mkdir(parents=True)
    prompts, lines = Prompts(), {}
    channels: tuple[Channel, ...] = (
        "image",
        *(channel for condition in plan.conditions for channel in condition.channels),
    )
    for planned in plan.posts():
        post, identifier = planned.edit_without_detector().post, post_id(planned.row.id, planned.condition.name)
        fields = {
            "id": identifier,
            "task": planned.condition.task,
            # In robustness the dose would say which posts have a planted item.
            "dose": 0 if planned.context.target else planned.condition.dose,
            "caption": post.caption,
            "image": _save(post.image, out) if post.image else None,
            "image_evidence": post.image_evidence,
            "text_evidence": post.text_evidence,
            "prompt": prompt(prompts, post, channels),
        }
        lines[identifier] = json.dumps(fields) + "\n"
    with replacing(out / POSTS) as file:
        file.writelines(lines[identifier] for identifier in sorted(lines))
    return len(lines)


def _save(image: bytes, out: Path) -> str:
    data, media_type = images.sendable(image, images.ImageLimits())
    name = f"images/{digest(data)[:24]}.{media_type.partition('/')[2]}"
    if not (out / name).exists():
        (out / name).write_bytes(data)
    return name
