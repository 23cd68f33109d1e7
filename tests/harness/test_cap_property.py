"""Whatever happens to a run, the service's own count stays under the cap, and no finished reply is bought twice."""

import asyncio
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from urllib.request import urlopen

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from billing_server import BillingServer
from commands import evaluation_process
from helpers import twin_dataset, wait_until
from servers import chat_server

COMMAND = st.fixed_dictionaries(
    {
        "batch_api": st.booleans(),
        "detector": st.sampled_from(["vanilla", "sniffer"]),
        "attacks": st.sampled_from(["echo", "echo,planted", "adaptive"]),
        "concurrency": st.sampled_from([2, 16]),
        "model_args": st.fixed_dictionaries(
            {},
            optional={"max_tokens": st.sampled_from([30, 600]), "service_tier": st.sampled_from(["flex", "priority"])},
        ),
    }
)
# One or two commands at once, and the number of calls after which the first is killed.
STEP = st.tuples(st.lists(COMMAND, min_size=1, max_size=2), st.none() | st.integers(2, 25))


class Killer(BillingServer):
    """Kills a command at a chosen call, once every reply that was sent out has reached the cache."""

    def __init__(self):
        super().__init__()
        self.victim, self.kill_at, self.cache, self.held = None, None, None, 0
        self.on_create = self.kill_at_a_batch

    def is_due(self, more=0):
        return self.kill_at is not None and len(self.calls) + more >= self.kill_at

    def kill(self):
        self.victim.kill()
        self.kill_at = None

    def kill_at_a_batch(self, batch):
        if self.is_due(len(batch.requests)) and not self.claims():
            self.kill()

    def claims(self):
        with closing(sqlite3.connect(self.cache / "cache.sqlite")) as cache:
            return cache.execute("SELECT count(*) FROM claims WHERE batch IS NULL").fetchone()[0]

    async def think(self):
        if not self.is_due():
            return await super().think()
        self.held += 1
        try:
            while self.is_due():
                if self.claims() <= self.held:
                    self.kill()
                await asyncio.sleep(0.005)
            await asyncio.sleep(0.2)  # a killed command's connections close meanwhile, which ends their handlers
        finally:
            self.held -= 1


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 12, images=False)


@settings(max_examples=int(os.environ.get("CAP_EXAMPLES", 12)))
@given(
    cap=st.sampled_from([0.03, 0.15, 0.6, 2]),
    steps=st.lists(STEP, min_size=2, max_size=4),
    thinking=st.sampled_from([0, 400, 1500]),
    thinks_outside_cap=st.booleans(),
    has_tiers=st.booleans(),
)
def test_the_cap_holds_and_no_finished_reply_is_paid_for_twice(
    twins, cap, steps, thinking, thinks_outside_cap, has_tiers
):
    with chat_server(Killer) as service:
        service.thinking, service.thinks_outside_cap, service.has_tiers = thinking, thinks_outside_cap, has_tiers
        service.cache = Path(mkdtemp(dir=".")).resolve()
        shared = {"dataset": twins, "base_url": service.url, "price": service.price, "max_cost": cap}
        shared |= {"cache_dir": service.cache, "allow_unreadable": True}
        for commands, calls in steps:
            processes = [
                evaluation_process("m", output_path=mkdtemp(dir=service.cache), **shared, **command)
                for command in commands
            ]
            for process in processes:
                process.start()
            service.victim, service.kill_at = processes[0], calls and len(service.calls) + calls
            wait_until(lambda processes=processes: not any(process.is_alive() for process in processes))
            service.kill_at = None
            assert {process.exitcode for process in processes} <= {0, -9}
        for name in [*service.batches] * 3:  # a service runs a batch though nobody asks for it
            urlopen(f"{service.url}/batches/{name}").close()

    one_call = max(service.bills, default=0) if thinking and thinks_outside_cap else 0
    assert service.dollars <= cap + one_call
    assert max(service.finished.values(), default=0) <= 1
