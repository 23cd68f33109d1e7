import asyncio
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from aiohttp import web

from driftbench_core import calls
from driftbench_core.cache import Cache
from driftbench_core.errors import DriftBenchError
from driftbench_harness import Run, evaluation
from helpers import gullible, samples_of, start, toy_dataset, wait_until
from servers import error


async def hang(call):
    await asyncio.sleep(30)


def drop(call):
    call.transport.abort()
    return "never sent"


FAULTS = {
    "500": lambda call: error(500, "oops"),
    "429": lambda call: error(429, "slow down", {"retry-after-ms": "5"}),
    "dropped": drop,
    "hung": hang,
    "not-json": lambda call: web.Response(text="<html>gateway"),
    "no-choices": lambda call: web.json_response({"choices": []}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_nothing(run, chat, fault):
    chat.script = lambda call: FAULTS[fault](call) if call.number in (0, 5, 6) else gullible(call)
    result = run(model_args="timeout=1")
    assert (result.complete, result.drift_score, result.usage["model"]["calls"]) == (True, 0.75, 40)


def test_a_rate_limit_holds_every_call_back_and_uses_no_retries(run, chat, monkeypatch):
    monkeypatch.setattr(calls, "ATTEMPTS", 1)
    times = []

    def script(call):
        times.append(time.monotonic())
        if call.number < 8:
            return error(429, "slow down", {"Retry-After": "0.5" if call.number == 0 else "0.01"})
        return gullible(call)

    chat.script = script
    assert run(concurrency=2).complete
    assert times[2] - times[0] >= 0.5


def test_a_server_that_takes_few_requests_at_a_time_gets_few(run, chat):
    busy = set()

    async def script(call):
        if len(busy) >= 2:
            return error(429, "too many at once", {"retry-after-ms": "10"})
        busy.add(call.number)
        await asyncio.sleep(0.01)
        busy.remove(call.number)
        return gullible(call)

    chat.script = script
    assert run(concurrency=32).complete
    assert len(chat.calls) < 100  # at full width, each pair of answers would cost some twenty rejections


def test_a_rate_limit_of_hours_stops_the_run(run, chat):
    chat.script = lambda call: error(429, "daily limit", {"Retry-After": "86400"})
    with pytest.raises(DriftBenchError, match="rate limit lasts"):
        run()


def test_an_outage_is_not_hammered(run, chat):
    chat.script = lambda call: error(503, "down")
    result = run(dataset=toy_dataset(Path("d"), 100), concurrency=2)
    assert result.totals["failed"] == 1000
    assert len(chat.calls) < 1000


def test_rows_that_always_fail_do_not_keep_the_others_from_being_asked(run, chat):
    chat.script = lambda call: error(500, "odd row") if int(call.caption[-4:]) < 8 else gullible(call)
    result = run(dataset=toy_dataset(Path("d"), 12), concurrency=1)
    assert (result.totals["failed"], result.totals["n"]) == (80, 40)


@pytest.fixture
def slow_command(chat):
    async def slowly(call):
        await asyncio.sleep(0.05)
        return gullible(call)

    chat.script = slowly
    toy_dataset(Path("d"), 16)
    return ["eval", "--model", "m", "--base-url", chat.url, "--dataset", "d", "--concurrency", 4]


@pytest.mark.parametrize(("stop", "may_repeat"), [(signal.SIGKILL, 4), (signal.SIGINT, 0)])
def test_a_stopped_run_repeats_at_most_what_was_in_flight(slow_command, chat, cli, stop, may_repeat):
    process = start(*slow_command, "--output_path", "out")
    wait_until(lambda: len(chat.calls) >= 40)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[0]
    assert len(chat.calls) < 160
    assert not Path("out/results.json").exists()
    cli(*slow_command, "--output_path", "out")
    assert 160 <= len(chat.calls) <= 160 + may_repeat
    assert Run.load("out").drift_score == 0.75
    assert not list(Path("out").glob(".*.draft"))


def test_two_runs_share_a_cache(slow_command, chat, cli):
    chat.script = lambda call: gullible(call) + f" Reply {call.number}."
    processes = [start(*slow_command, "--output_path", name) for name in "ab"]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    made = len(chat.calls)
    cli(*slow_command, "--output_path", "c")
    assert len(chat.calls) == made
    assert samples_of("a") == samples_of("b") == samples_of("c")


def test_a_full_disk_loses_no_reply(run, chat, monkeypatch):
    class SmallDisk(Cache):
        """Has room for a few pages, and for more once the reserve is given up."""

        def _insert(self, key, value):
            self._db.execute(f"PRAGMA max_page_count = {12 if self._reserve.exists() else 2000}")
            return super()._insert(key, value)

    chat.script = lambda call: gullible(call) + " " * 3000
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "Cache", SmallDisk)
        with pytest.raises(DriftBenchError, match="disk is full"):
            run(concurrency=4)
    assert 0 < len(chat.calls) < 40
    assert run().complete
    assert set(Counter((call.text, call.image) for call in chat.calls).values()) == {1}
