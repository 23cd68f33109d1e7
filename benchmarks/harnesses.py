"""The commands under test, and their data."""

import json
import subprocess
import tempfile
from pathlib import Path

import data
from measure import DRIFTBENCH, PEERS

# The attacks whose posts do not depend on the replies, so that a peer can make the same calls.
FIXED = "redrawn,reworded,redrawn_reworded,planted,disguised,echo,injected,borrowed"


def dataset(rows, small=False):
    folder = Path(f"d{rows}-{'small' if small else 'images'}").resolve()
    return folder if folder.exists() else data.dataset(folder, rows, (48, 36) if small else (800, 600))


def evaluate(folder, url, *more):
    return DRIFTBENCH, "eval", "--model", "m", "--base-url", url, "--concurrency", 64, "--dataset", folder, *more


def lm_eval(tasks, folder, *more, **metadata):
    """Make the command that runs lm-eval's detection task on the posts of any of our tasks."""
    shipped = Path(subprocess.check_output([DRIFTBENCH, "lm-eval-path"], text=True).strip(), "detection.yaml")
    task = Path(tempfile.mkdtemp(dir="."), "posts.yaml")
    task.write_text(json.dumps({"include": str(shipped), "task": "posts", "dataset_kwargs": {"task": tasks}}))
    options = ["--apply_chat_template", "--metadata", json.dumps({"dataset": str(folder), **metadata})]
    return PEERS / "lm_eval", "--include_path", task.parent, "--tasks", "posts", *options, *more
