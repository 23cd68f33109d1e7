"""Time whole processes."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import requests
from tabulate import tabulate

HERE = Path(__file__).parent.resolve()
DRIFTBENCH = Path(sys.executable).with_name("driftbench")
PEERS = HERE.parent / ".venv-peers" / "bin"

# A child inherits its parent's peak memory, so a bare interpreter in between does the measuring.
_PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


class Measurement(NamedTuple):
    seconds: float
    megabytes: float


def measure(*command, repeats=1, codes=(0,)):
    """Measure the median time and the peak memory. Each run has a new, empty cache unless the command names one."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=".") as cache:
            words = [sys.executable, "-S", "-c", _PROBE, *map(str, command)]
            done = subprocess.run(
                words, env=os.environ | {"DRIFTBENCH_CACHE_DIR": cache}, capture_output=True, text=True
            )
        if done.returncode not in codes:
            raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
        seconds, peak = map(float, done.stdout.split())
        costs.append(Measurement(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)))
    return Measurement(median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


@contextmanager
def server(latency, faults=False):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, HERE / "server.py", str(port), str(latency), *(["faults"] if faults else [])]
    )
    try:
        for _ in range(200):
            with suppress(requests.ConnectionError):
                counts(f"http://127.0.0.1:{port}/v1")
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def counts(url):
    return requests.get(url.replace("/v1", "/counts"), timeout=30).json()


def show(title, header, rows):
    print(f"\n{title}\n\n{tabulate(rows, header, tablefmt='github', floatfmt='.2f', intfmt=',')}", flush=True)
