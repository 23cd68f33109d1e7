"""Run `evaluate` in processes that start quickly, and that a test can kill."""

import multiprocessing

from driftbench_core.models.batch import open_batches, queue
from driftbench_harness import DriftBenchError, evaluate

_context = multiprocessing.get_context("forkserver")
# Python 3.11's fork server lacks pytest's path, so it cannot preload this module. Each process would import all this.
_context.set_forkserver_preload(
    [
        *("driftbench_harness.run.evaluation", "driftbench_core.models.batch.openai_batches", "aiohttp", "httpcore2"),
        *("openai.resources.batches", "openai.resources.files", "pytest"),
    ]
)


def evaluation_process(model, **arguments):
    """It exits with 0 also where the cap is too low for one article."""
    return _context.Process(target=_evaluate, args=(model, arguments))


def _evaluate(model, arguments):
    queue.FIRST_POLL_SECONDS, queue.LAST_POLL_SECONDS, open_batches.LISTING_DELAY_SECONDS = 0.003, 0.01, 0.2
    try:
        assert evaluate(model, **arguments).complete
    except DriftBenchError as stop:
        if "does not cover one whole article" not in str(stop):
            raise
