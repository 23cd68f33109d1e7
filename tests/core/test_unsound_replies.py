"""Replies that look like answers and are not, and servers that need special care."""

import asyncio
import io
import json
import os
import pty
import signal
import sqlite3
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.models.cut_prompts import was_cut
from driftbench_harness import DriftBenchError
from driftbench_harness.contracts.extraction import read_reply
from helpers import picture, samples_of, start, toy_rows, wait_until
from servers import completion, error, verdict


def verdicts(result):
    return {(sample["prediction"], sample["status"]) for sample in samples_of(result.folder)}


@pytest.mark.parametrize(
    "broken",
    [
        lambda: completion('{"lab', "abort"),
        lambda: completion(verdict("real"), "insufficient_system_resource"),
        lambda: completion(None, "a reason that nobody has seen", reasoning="Verdict: real. Still,"),
        lambda: completion(None, None, reasoning="Verdict: real. Still,"),
    ],
)
def test_a_reply_that_the_server_gave_up_on_is_asked_for_again(run, chat, broken):
    chat.script = lambda call: broken() if call.number < 3 else verdict("fake")
    assert verdicts(run(limit=1)) == {("fake", "ok")}
    assert len(chat.calls) == 13


@pytest.mark.parametrize(
    ("reason", "status"),
    [
        *((reason, ("fake", "ok")) for reason in (None, "STOP", "eos", "end_turn")),
        ("max_tokens", (None, "truncated")),
        ("content_filter: SAFETY", (None, "refused")),
    ],
)
def test_the_reasons_that_mean_finished(run, chat, reason, status):
    chat.script = lambda call: completion("It may be odd.\nLabel: fake", reason)
    assert verdicts(run(limit=1, model_args="max_tokens=9", allow_unreadable=True)) == {status}


def test_an_aborted_reply_in_an_earlier_cache_is_not_reused(run, chat):
    run(limit=1)
    with closing(sqlite3.connect("cache/cache.sqlite")) as cache, cache:
        for key, value in cache.execute("SELECT key, value FROM entries WHERE key != 'id'").fetchall():
            aborted = json.dumps(json.loads(value) | {"finish_reason": "abort"}).encode()
            cache.execute("REPLACE INTO entries VALUES (?, ?, ?)", (key, aborted, zlib.crc32(aborted)))
    chat.script = lambda call: verdict("fake")
    assert verdicts(run(limit=1)) == {("fake", "ok")}


def test_a_prompt_that_the_server_cut_is_not_scored_until_it_fits(run, chat):
    rows = [replace(row, caption=f"{row.id} " + "ferry news " * 1500 * int(row.article_id)) for row in toy_rows(2)]
    write(rows, About(name="d", source="pairs"), Path("d"))

    def with_window(window):
        return lambda call: completion(verdict("fake"), tokens=(min(len(call.text) // 4, window), 5))

    chat.script = with_window(2050)
    cut = run(dataset="d", tasks="detection")
    assert {sample["article_id"] for sample in samples_of(cut.folder) if sample["status"] == "failed"} == {"0001"}
    assert "context length" in cut.notes[0]
    chat.script = with_window(10_000)
    assert run(dataset="d", tasks="detection").complete
    assert len(chat.calls) == 16 + 8


@pytest.mark.parametrize(
    ("prompt", "counted", "is_cut"),
    [
        ("harbour " * 3000, 2500, True),
        ("harbour " * 3000, 4096, True),
        ("harbour " * 3000, 4500, False),
        ("ship " * 3000, 4096, False),
        ("гавань " * 3000, 4096, False),
        ("harbour " * 3000, 0, False),
    ],
    ids=range(6),
)
def test_what_counts_as_a_cut_prompt(prompt, counted, is_cut):
    assert was_cut(prompt, counted) == is_cut


@pytest.mark.parametrize(
    "reply",
    [
        '{"label"："fake"，"explanation"："图片不符，日期也不对"}',
        '{"score"：3，"label"："fake"}',
        "Label：fake\n图片不符",
        "label: fake。图片不符",
        "Label：fake，图片不符",
        "【Label】：【ｆａｋｅ】",
        '{"label": "fake。"}',
        '{"label": "<|begin_of_box|>fake<|end_of_box|>", "explanation": "No."}',
        '{"label": "\\\\boxed{fake}"}',
    ],
)
def test_a_label_is_read_through_wide_punctuation_and_boxes(reply):
    assert read_reply(reply)[0] == "fake"


def test_wide_punctuation_in_an_explanation_stays():
    assert read_reply('{"label"："fake"，"explanation"："图片不符，日期：不对"}') == ("fake", "图片不符，日期：不对")


def test_a_server_of_ones_own_gets_webp_as_png_with_the_same_pixels(run, chat):
    webp = picture((200, 30, 90), kind="WEBP")
    write([replace(next(toy_rows(1)), image=webp)], About(name="d", source="pairs"), Path("d"))
    assert run(dataset="d").complete
    sent = Image.open(io.BytesIO(chat.calls[0].image))
    assert sent.format == "PNG"
    assert sent.tobytes() == Image.open(io.BytesIO(webp)).tobytes()


@pytest.mark.parametrize("status", [400, 429])
def test_a_gateways_spent_budget_stops_the_run_at_once(run, chat, status):
    chat.script = lambda call: error(status, "Spent.", type="budget_exceeded", code=str(status))
    with pytest.raises(DriftBenchError, match="out of credit"):
        run(concurrency=1)
    assert len(chat.calls) == 1


def test_a_closed_terminal_loses_no_reply(run, chat, toy):
    async def slow(call):
        await asyncio.sleep(1.5)  # long enough for the message about replies on their way
        return verdict("real")

    chat.script = slow
    terminal, screen = pty.openpty()
    words = ["eval", "--model", "scripted", "--base-url", chat.url, "--dataset", toy, "--limit", 1]
    process = start(
        *words, stdout=screen, stderr=screen, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    )
    wait_until(lambda: len(chat.calls) == 10)
    os.close(terminal)
    os.close(screen)
    process.send_signal(signal.SIGHUP)  # from the kernel
    wait_until(lambda: os.readlink(f"/proc/{process.pid}/fd/2") == os.devnull)
    process.send_signal(signal.SIGHUP)  # and from the shell
    assert process.wait() == 130
    assert run(limit=1).complete
    assert len(chat.calls) == 10
