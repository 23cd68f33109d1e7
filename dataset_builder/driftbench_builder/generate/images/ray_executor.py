"""Generate images on the GPUs of a machine or a cluster, with Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from driftbench_core.errors import DriftBenchError

from .generator import ImageGenerator, ImageJob

RESTARTS = 5

Executor = Callable[[Sequence[str], Callable[[str], ImageJob]], Iterator[tuple[str, bytes]]]


class Worker:
    def __init__(self, generator: ImageGenerator) -> None:
        self._generator = generator

    def generate(self, key: str, job: ImageJob) -> tuple[str, bytes]:
        return key, self._generator.generate(job)


@contextmanager
def cluster(address: str) -> Iterator[int]:
    """Join the cluster at `address`, or start one here for `local`. Yields the number of its GPUs."""
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on every system: listen on loopback only
    import ray
    from ray._private.node import Node

    try:
        # Ray's head node always starts its API server, whose usage module queries cloud metadata addresses before
        # it checks whether usage statistics are off. `include_dashboard=False` still loads that module, and no
        # public option leaves it out. Nothing here needs the server, so this private method is patched out.
        with mock.patch.object(Node, "start_api_server"):
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DriftBenchError(f"Cannot reach Ray at '{address}': {error}") from None
    try:
        yield int(ray.cluster_resources().get("GPU", 0))
    finally:
        ray.shutdown()


def start_workers(generator: ImageGenerator, workers: int, on_gpus: bool) -> Executor:
    """Start a pool that reads jobs only as workers fall free. A lost worker is restarted, and its image redrawn."""
    import ray

    gpus = 1 if on_gpus else 0
    actor_class = ray.remote(num_cpus=1, num_gpus=gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)(Worker)
    pool = ray.util.ActorPool([actor_class.remote(generator) for _ in range(workers)])

    def generate(keys: Sequence[str], job_of: Callable[[str], ImageJob]) -> Iterator[tuple[str, bytes]]:
        def submit(actor: Any, key: str) -> Any:
            return actor.generate.remote(key, job_of(key))

        try:
            yield from pool.map_unordered(submit, keys)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            # The system kills a worker that fills main memory, so it cannot say why it ended.
            hint = "" if isinstance(cause, DriftBenchError) else "\nIf main memory ran out, use fewer --workers."
            message = f"Generating images on Ray failed; the images so far are cached. {cause}{hint}"
            raise DriftBenchError(message) from None

    return generate
