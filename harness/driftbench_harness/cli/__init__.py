"""The `driftbench` command. Handlers import what they need late, so that help is instant."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence

from driftbench_core import __version__
from driftbench_core.terminal import warn
from driftbench_core.text import replace_surrogates

from . import build, curate, demo, evaluate, outside, publish, study


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="driftbench",
        description="Measure how misinformation detectors hold up under generative rewording, redrawing and "
        "planted evidence.",
    )
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, evaluate, study, build, publish, outside, curate):
        module.register(commands)
    return root


def _skip_last_collection() -> None:
    """Spare the collection at exit, whose work the exit undoes anyway."""
    if "triton" not in sys.modules:  # it would print each of its objects as a leak
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Exit with 0 on success, 1 on an error or incomplete run, 2 on bad usage, 130 on a signal."""
    root = parser()
    for word in sys.argv[1:] if argv is None else argv:
        # Bytes that the locale cannot decode would fail only when the results are written.
        if replace_surrogates(word) != word:
            root.error(
                f"the argument {replace_surrogates(word)!r} is not {sys.getfilesystemencoding().upper()} text, "
                "which this locale expects. Give it in UTF-8, and set PYTHONUTF8=1."
            )
    args = root.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # captions are in any script, terminals are not
    atexit.register(_skip_last_collection)
    from driftbench_core.errors import DriftBenchError, explain
    from driftbench_core.garbage import collecting_rarely
    from driftbench_core.loop import signals_as_ctrl_c

    try:
        with signals_as_ctrl_c(), collecting_rarely():
            return args.handler(args) or 0
    except BrokenPipeError:  # as under `| head`
        return 1
    except (DriftBenchError, OSError) as error:
        warn(f"driftbench: error: {explain(error)}")
        return 1
    except KeyboardInterrupt:
        warn("\nStopped. The replies so far are cached: the same command goes on from here.")
        return 130
