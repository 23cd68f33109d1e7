"""Spread painting over the GPUs of a machine or a cluster, with Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from driftbench_core.errors import DriftBenchError

from .generator import Job, Painter

RESTARTS = 5

Paint = Callable[[Sequence[str], Callable[[str], Job]], Iterator[tuple[str, bytes]]]


class Worker:
    def __init__(self, painter: Painter) -> None:
        self._painter = painter

    def paint(self, key: str, job: Job) -> tuple[str, bytes]:
        return key, self._painter.paint(job)


@contextmanager
def cluster(address: str) -> Iterator[int]:
    """Join the cluster at `address`, or start one here for `local`. Yields the number of its GPUs."""
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on every system: listen on loopback only
    import ray
    from ray._private.node import Node

    try:
        # Even with the dashboard and usage statistics off, Ray starts a process that probes cloud metadata
        # addresses. Nothing here needs it, and there is no setting that leaves it out.
        with mock.patch.object(Node, "start_api_server"):
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DriftBenchError(f"Cannot reach Ray at '{address}': {error}") from None
    try:
        yield int(ray.cluster_resources().get("GPU", 0))
    finally:
        ray.shutdown()


def spread(painter: Painter, workers: int, on_gpus: bool) -> Paint:
    """A lost worker is started again and its image redrawn. Jobs are read only as workers fall free."""
    import ray

    kind = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_restarts=RESTARTS, max_task_retries=RESTARTS)(Worker)
    pool = ray.util.ActorPool([kind.remote(painter) for _ in range(workers)])

    def paint(keys: Sequence[str], job_of: Callable[[str], Job]) -> Iterator[tuple[str, bytes]]:
        def submit(actor: Any, key: str) -> Any:
            return actor.paint.remote(key, job_of(key))

        try:
            yield from pool.map_unordered(submit, keys)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise DriftBenchError(f"Painting on Ray failed; the images so far are cached. {cause}") from None

    return paint
