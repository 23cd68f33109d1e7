import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from driftbench_core.calls import cache
from driftbench_core.calls.cache import Cache
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_harness import pool
from helpers import gullible, paid_once, samples_of
from servers import verdict


def database():
    return closing(sqlite3.connect("cache/cache.sqlite", isolation_level=None, check_same_thread=False))


def test_a_full_disk_loses_no_reply(run, chat, monkeypatch):
    class SmallDisk(Cache):
        def _set_up(self):
            super()._set_up()
            self._db.execute("PRAGMA max_page_count = 14")

    chat.script = lambda call: gullible(call) + " " * 3000
    with monkeypatch.context() as patch:
        patch.setattr(pool, "Cache", SmallDisk)
        with pytest.raises(DriftBenchError, match="disk is full"):
            run(concurrency=4)
    assert 0 < len(chat.calls) < 40
    assert run().complete
    assert paid_once(chat)


def test_a_locked_cache_is_called_locked_and_loses_no_reply(run, chat, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_SECONDS", 0.05)
    Cache().close()
    with database() as other:
        chat.script = lambda call: (call.number == 9 and other.execute("BEGIN IMMEDIATE"), gullible(call))[1]
        with pytest.raises(DriftBenchError, match="locked by another program"):
            run(concurrency=4)
    assert 9 < len(chat.calls) < 40
    assert run().complete
    assert paid_once(chat)


def test_a_damaged_cache_is_called_damaged(run):
    run(limit=1)
    data = Path("cache/cache.sqlite").read_bytes()
    for kept in (0, 4096):
        Path("cache/cache.sqlite").write_bytes(data[:kept] + b"\xff" * (len(data) - kept))
        with pytest.raises(DriftBenchError, match=r"cache\.sqlite is damaged"):
            run(limit=1)


@pytest.mark.parametrize(
    "damage",
    [
        "value = replace(CAST(value AS TEXT), 'real', 'fake')",
        "value = 'not JSON', checksum = NULL",
        """value = '{"text": 5}', checksum = NULL""",
    ],
)
def test_a_damaged_entry_is_asked_for_again(run, chat, damage):
    before = run(limit=1)
    with database() as db:
        db.execute(f"UPDATE entries SET {damage} WHERE rowid = 3")
    assert run(limit=1).results == run(limit=1).results == before.results
    assert len(chat.calls) == 11


def test_other_weights_under_one_name_are_asked_anew(run, chat):
    def paid(root):
        chat.models = [{"id": "scripted", "root": root, "created": len(chat.calls)}, {"id": "other"}]
        return run(limit=1).usage["model"]["paid_calls"]

    assert [paid(f"step-{step}") for step in (100, 100, 200, 100, 200)] == [
        10,
        0,
        10,
        0,
        0,
    ]
    chat.models = None  # a list that cannot be read, as when the server is down
    assert run(limit=1).settings.models["model"]["weights"]["root"] == "step-200"


def test_reuse_is_always_told(cli, chat, toy):
    command = ["eval", "--model", "m", "--base-url", chat.url, "--dataset", toy]
    assert "10 calls (10 new)" in cli(*command, "--limit", 1).out
    with database() as db:
        day = json.loads(db.execute("SELECT value FROM entries WHERE key != 'id'").fetchone()[0])["received"]
    assert f"Reused from the cache: 10 replies, from {day}" in " ".join(cli(*command).out.split())


def as_version_1(chat, parameters, **fields):
    """Replace the cache by one of format 1, which has this reply to each request that the server has seen."""
    limits = {"max_bytes": 15_000_000, "max_side": 8000, "min_side": 1, "max_ratio": 8000}
    prefix = digest({"name": "scripted", "endpoint": chat.url, "parameters": parameters, "image_limits": limits})
    reply = {"finish_reason": "stop", "refused": False, "input_tokens": 0, "output_tokens": 0, "model": None} | fields
    Path("cache/cache.sqlite").unlink()
    with database() as db:
        db.executescript("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL); PRAGMA user_version = 1;")
        for call in chat.calls:
            key = digest(prefix, call.text.encode(), call.image, [(), 0])
            db.execute("INSERT INTO entries VALUES (?, ?)", (key, json.dumps(reply).encode()))
    chat.calls.clear()


DEFAULTS = {"temperature": 0.1, "max_tokens": 1000}


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({}, {}),
        ({}, {"max_tokens": 5000}),
        ({"max_tokens": 5000, "max_retries": 3}, {"max_tokens": 5000, "max_retries": 3}),
        ({"extra_headers": {"X-Key": "sk-secret-key"}}, {"extra_headers": {"X-Key": "sk-secret-key"}}),
    ],
)
def test_a_finished_reply_of_version_1_is_reused(run, chat, then, now):
    run(limit=1)
    as_version_1(chat, DEFAULTS | then, text=verdict("fake"))
    result = run(limit=1, model_args=now)
    assert {sample["prediction"] for sample in samples_of(result.folder)} == {"fake"}
    assert (chat.calls, result.usage["model"]["reused_from"]) == ([], [None, None])
    assert "sk-secret-key" not in (result.folder / "results.json").read_text()


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"text": "<html>Campus content filter</html>", "finish_reason": "content_filter", "refused": True}, "ok"),
        (
            {"text": '{"code": "content_filter"}', "finish_reason": "content_filter", "refused": True},
            "refused",
        ),
        ({"text": "", "output_tokens": 40}, "ok"),  # the answer came as reasoning, and was dropped
        ({"text": "", "finish_reason": "length", "output_tokens": 1000}, "ok"),
    ],
)
def test_what_version_1_wrongly_kept_as_an_answer_is_asked_again(run, chat, fields, status):
    run(limit=1)
    as_version_1(chat, DEFAULTS, **fields)
    assert {sample["status"] for sample in samples_of(run(limit=1, allow_unreadable=True).folder)} == {status}
