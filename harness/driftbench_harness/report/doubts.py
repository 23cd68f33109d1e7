"""List the reasons to doubt a run's figures, gravest first."""

from collections.abc import Iterator

from driftbench_core.data.manifest import BLIND_PROBES

from ..contracts.sample import ORIGINAL
from ..run.marks import Mark
from ..run.results import Run
from .sections.common import NO_LABEL

_NEARLY_ALL = 0.95


def doubts(run: Run) -> Iterator[str]:
    if run.dataset.source == "sample":
        yield "This is the sample, not the benchmark: its figures only show that the tools work."
    if unlabelled := [f"{run.totals[key]:,} {word.lower()}" for key, word in NO_LABEL.items() if run.totals[key]]:
        yield f"Replies that gave no label count as wrong: {', '.join(unlabelled)}."
    yield from _lack_of_skill(run)
    for setting, (probe, blind) in run.dataset.best_blind.items():
        if (accuracy := run.figure("detection", setting, "accuracy")) and accuracy.low <= blind and blind > 0.5:
            yield f"In {setting} it is not clearly better than {BLIND_PROBES[probe]}, which gives {blind:.1%}."
    if marks := [mark for mark in run.marks if mark not in (Mark.PARTIAL, Mark.SAMPLE, Mark.INCOMPLETE)]:
        yield f"It is marked {' and '.join(marks)}, so a leaderboard will not rank it with full runs."
    yield from run.notes


def _lack_of_skill(run: Run) -> Iterator[str]:
    attack = run.settings.attack
    clean_groups = [("detection", "OI_OT"), ("robustness", ORIGINAL)]
    clean_groups += [("contamination", f"{attack.settings[0]}/dose_0")] if attack else []
    for task, group in clean_groups:
        accuracy, real, fake = (run.figure(task, group, name) for name in ("accuracy", "real_recall", "fake_recall"))
        if not (accuracy and real and fake) or run.counts[task][group]["failed"]:
            continue
        if abs(real.value - fake.value) >= _NEARLY_ALL:
            right, wrong = ("real", "fake") if real.value > fake.value else ("fake", "real")
            yield f"Like a constant answer, it is right on nearly all {right} posts and on almost no {wrong} ones."
        elif accuracy.low <= 0.5:
            yield "On clean posts it is not clearly better than guessing, so small changes do not show robustness."
        return
