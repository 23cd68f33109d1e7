"""The input cost of the robustness task, by a loopback server that bills by OpenAI's rule for its prompt cache."""

import sys
from pathlib import Path

import data
from driftbench_harness import dry_run, evaluate
from harnesses import FIXED
from measure import HERE, show

sys.path.append(str(HERE.parent / "tests"))

from billing_server import BillingServer
from servers import chat_server

SERVICES_DEFAULT = {"prompt_cache_options": {"mode": "implicit"}}


def prompt_cache():
    table = []
    for size in [(800, 600), (1024, 1024), (1600, 1200)]:
        dataset, dollars = data.dataset(Path("{}x{}".format(*size)), 400, size), []
        for model_args in (SERVICES_DEFAULT, None):
            with chat_server(BillingServer) as service:
                options = {"dataset": dataset, "attacks": FIXED, "model_args": model_args, "cache_dir": "cache"}
                options |= {"base_url": service.url, "price": service.price | {"output": 0}}
                foreseen = dry_run("gpt-6-luna", **options).dollars
                evaluate("gpt-6-luna", **options)
                dollars.append(service.input_dollars)
        unread = sum(not reads for reads in service.prefixes.values())
        table.append([dataset.name, dollars[1] / dollars[0], 100 * (foreseen / dollars[1] - 1), unread])
    show("Input cost of 1,300 calls", ["Photos", "Against the default", "Dry run's error, %", "Unread writes"], table)
