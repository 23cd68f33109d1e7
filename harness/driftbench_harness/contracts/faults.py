"""Run code that may be a user's: it can be plain or async, and its faults are named with their file and line."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from driftbench_core.calls.attempts import CapReached
from driftbench_core.calls.failures import CallFailed, NotCached
from driftbench_core.errors import DriftBenchError
from driftbench_core.images import BadImage
from driftbench_core.loop import Postponed

from .sample import Sample
from .transcript import recording
from .verdict import NO_ANSWER


async def result_of(value: object) -> Any:
    try:
        return await value if inspect.isawaitable(value) else value
    except BaseExceptionGroup as group:  # from a TaskGroup
        for kind in (CapReached, Postponed):
            if group.subgroup(kind):
                raise kind from None
        raise


@contextmanager
def failing_sample(sample: Sample) -> Iterator[None]:
    """Record the block's replies in the sample. What goes wrong with this row alone marks it as failed."""
    with recording() as sample.transcript:
        try:
            yield
            return
        except (CallFailed, BadImage) as error:
            sample.error = str(error)
        except DriftBenchError:
            raise
        except (Exception, SystemExit) as error:
            sample.error = _located(error)
    sample.verdict = NO_ANSWER


@contextmanager
def stopping_run(doing: str) -> Iterator[None]:
    try:
        yield
    except DriftBenchError:
        raise
    except CapReached:
        raise DriftBenchError(f"{doing} reached the cap. A higher --max-cost goes on from here.") from None
    except NotCached:
        raise DriftBenchError(f"{doing} calls a model, which --dry-run does not allow there.") from None
    except (Exception, SystemExit) as error:
        raise DriftBenchError(f"{doing} failed: {_located(error)}") from error


def _located(error: BaseException) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(where.filename).name}, line {where.lineno} raised {type(error).__name__}: {error}".removesuffix(": ")
