"""huggingface_hub reads its endpoint on import, so each command here is a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from driftbench_core.data.dataset import Dataset
from driftbench_harness import Run
from helpers import start, toy_dataset
from hub_server import REPO, TOKEN, Hub
from servers import serving


@pytest.fixture
def hub(monkeypatch):
    server = Hub()
    with serving(server.handle) as url:
        variables = {"HF_ENDPOINT": url, "HF_TOKEN": TOKEN, "HF_HOME": os.path.abspath("hf"), "HF_HUB_DISABLE_XET": "1"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        toy_dataset(Path("driftbench"), 2)
        yield server


def command(*words, code=0):
    process = start(*words)
    printed = process.communicate()[0]
    assert process.returncode == code, printed
    assert "Traceback" not in printed, printed
    return printed


def test_what_was_pushed_loads_back_and_evaluates_by_revision(hub, chat):
    first = command("push", REPO).split()[-1]
    assert hub.settings["private"] is True
    assert hub.events == ["commit"]
    hub.commit(hub.files | {"NOTES.md": b"theirs", "data/extra.parquet": b"theirs"})
    newer = Dataset(toy_dataset(Path("newer"), 3))
    command("push", REPO, "--dataset", "newer")
    ours = {"README.md", "manifest.json", *(shard.path for shard in newer.manifest.shards)}
    assert hub.files.keys() == ours | {".gitattributes", "NOTES.md", "data/extra.parquet"}

    same = f"""
import datasets
pushed, local = (datasets.load_dataset(name, split="test") for name in ("{REPO}", "newer"))
assert len(pushed) == 24 and pushed.data.equals(local.data) and pushed.features == local.features
"""
    subprocess.run([sys.executable, "-c", same], check=True)
    command("eval", "--model", "m", "--base-url", chat.url, "--dataset", first, "--output_path", "out")
    assert Run.load("out").dataset.fingerprint == Dataset("driftbench").manifest.fingerprint


def test_a_public_push_is_warned_about_and_gated_first(hub):
    assert "third parties" in command("push", REPO, "--public", "--gated")
    assert hub.events == [{"gated": "manual"}, "commit", {"private": False}]
    assert b"extra_gated_prompt" in hub.files["README.md"]
    assert "public already" in command("push", REPO, code=1)


def test_errors_are_named_and_change_nothing(hub, monkeypatch):
    hub.refuse_commit = True
    assert "A commit has happened since" in command("push", REPO, code=1)
    assert list(hub.files) == [".gitattributes"]
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "401" in command("push", REPO, code=1)
    assert "hf auth login" in command("eval", "--model", "gpt-6-luna", "--dataset", REPO, code=1)


def test_composed_rows_are_pushed_and_load_but_eval_does_not_fetch_them(hub, chat, sample):
    command("push", REPO, "--dataset", sample)
    command("eval", "--model", "m", "--base-url", chat.url, "--dataset", REPO, "--limit", 1)
    assert {path.name[:7] for path in Path("hf").rglob("*.parquet")} == set(Dataset(sample).manifest.counts)
    loads = f'import datasets; assert len(datasets.load_dataset("{REPO}", "F_DI_DT", split="test")) == 8'
    subprocess.run([sys.executable, "-c", loads], check=True)
    command("push", REPO)
    assert not any("F_DI_DT" in name for name in hub.files)


def test_a_missing_composed_file_stops_the_push(hub, sample):
    next(shutil.copytree(sample, Path("copy")).glob("data/F_OI_DT*")).unlink()
    assert "is missing or was changed" in command("push", REPO, "--dataset", "copy", code=1)
    assert not hub.commits
