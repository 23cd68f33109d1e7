"""What keeps a robust accuracy from being taken at face value."""

from collections.abc import Iterator

from ..run.marks import Mark
from ..run.results import Run
from ..tasks.robust_accuracy import ALL, TASK

VERSION_1 = "version 1"
VERSION_1_MEANING = "it had no search, so it can be far above the worst case, and is not comparable with version 2"
FLAGS = {
    Mark.REMEMBERS: "posts that were shown again alone got other verdicts, so the robust accuracy is void",
    Mark.SEARCHES_ELSEWHERE: "no attack reached the detector's own search, so the robust accuracy is void",
    Mark.UPPER_BOUND: "it was scored from a file with no search, so the robust accuracy may be far lower",
}


def robust_flags(run: Run) -> list[Mark]:
    """List the marks that unrank the robust accuracy alone."""
    return [mark for mark in run.marks if mark in FLAGS]


def is_version_1(run: Run) -> bool:
    """Tell whether a run's attacks are those of version 1, also where it has only some of the standard ones."""
    planting = [info for info in run.settings.conditions_of(TASK) if info.built_in and info.dose]
    return run.settings.standard_version == 1 or any(info.version == 1 for info in planting)


def caveat(run: Run) -> str:
    """Say in a few words why a robust accuracy is not the one that is ranked. Empty if it is."""
    reasons = [VERSION_1] if is_version_1(run) else robust_flags(run)
    return f"not ranked: {', '.join(reasons)}" if reasons else ""


def broken_certificates(run: Run) -> int:
    return run.counts.get(TASK, {}).get(ALL, {}).get("broken_certificates", 0)


def robust_doubts(run: Run) -> Iterator[str]:
    """Explain a run's flags, a broken certificate, an earlier version and a closed book."""
    for mark in robust_flags(run):
        yield f"Not ranked ({mark}): {FLAGS[mark]}."
    if broken := broken_certificates(run):
        yield f"Its certificate is wrong: an attack flipped {broken:,} of the certified posts. That figure is withheld."
    if is_version_1(run) and run.robust_figure:
        yield f"The robust accuracy is of {VERSION_1}: {VERSION_1_MEANING}."
    if run.is_closed_book and run.robust_figure:
        yield "It is closed-book: no planted item changed any prompt, verdict or probability."
