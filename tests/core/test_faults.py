import asyncio
import signal
import time
from pathlib import Path

import pytest
from aiohttp import web

from driftbench_core.calls import caller
from driftbench_core.errors import DriftBenchError
from driftbench_harness import Run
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
    monkeypatch.setattr(caller, "ATTEMPTS", 1)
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


@pytest.mark.parametrize(("status", "most_calls"), [(400, 16), (418, 16), (503, 60)])
def test_a_service_that_fails_every_request_stops_the_run(run, chat, status, most_calls):
    chat.script = lambda call: error(status, f"Wording number {call.number}")
    with pytest.raises(DriftBenchError, match=r"in a row failed.*Wording number"):
        run(dataset=toy_dataset(Path("d"), 100), concurrency=4)
    assert len(chat.calls) <= most_calls


def test_a_service_that_starts_to_fail_every_request_stops_the_run(run, chat):
    chat.script = lambda call: error(400, "Usage limit") if call.number >= 30 else gullible(call)
    with pytest.raises(DriftBenchError, match="Usage limit"):
        run(dataset=toy_dataset(Path("d"), 100), concurrency=4)
    assert len(chat.calls) <= 30 + caller.FAILURES_LATER + 4


def test_quick_errors_do_not_stop_a_run_whose_answers_are_slower(run, chat):
    async def script(call):
        if call.number < 20:
            return error(400, "odd row")
        await asyncio.sleep(0.2)
        return gullible(call)

    chat.script = script
    assert run(dataset=toy_dataset(Path("d"), 8), concurrency=32).totals["failed"] == 20


def test_rows_that_always_fail_do_not_keep_the_others_from_being_asked(run, chat):
    chat.script = lambda call: error(500, "odd row") if int(call.caption[-4:]) < 2 else gullible(call)
    with pytest.raises(DriftBenchError, match="goes past them"):
        run(concurrency=1)
    result = run(concurrency=1)
    assert (result.totals["failed"], result.totals["n"]) == (20, 40)


def test_time_in_a_servers_queue_is_not_a_timeout(run, chat):
    one_at_a_time = asyncio.Lock()

    async def script(call):
        async with one_at_a_time:
            await asyncio.sleep(0.2)
        return gullible(call)

    chat.script = script
    assert run(limit=1, model_args="timeout=1").complete
    assert len(chat.calls) == 10


@pytest.fixture
def slow_command(chat):
    async def slowly(call):
        await asyncio.sleep(0.05)
        return gullible(call)

    chat.script = slowly
    toy_dataset(Path("d"), 16)
    return ["eval", "--model", "m", "--base-url", chat.url, "--dataset", "d", "--concurrency", 4]


@pytest.mark.parametrize(("stop", "may_repeat"), [(signal.SIGKILL, 4), (signal.SIGINT, 0), (signal.SIGTERM, 0)])
def test_a_stopped_run_repeats_at_most_what_was_in_flight(slow_command, chat, cli, stop, may_repeat):
    # A script's background jobs ignore SIGINT, and are what gets a SIGTERM.
    inherited = signal.SIG_IGN if stop == signal.SIGTERM else signal.SIG_DFL
    process = start(*slow_command, "--output_path", "out", preexec_fn=lambda: signal.signal(signal.SIGINT, inherited))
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
