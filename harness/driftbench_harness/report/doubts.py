"""List the reasons to doubt a run's figures, gravest first."""

from collections.abc import Iterable, Iterator

from driftbench_core.data.manifest import BLIND_PROBES

from ..contracts.sample import ORIGINAL
from ..run.marks import Mark
from ..run.results import Run
from .bar import Bar
from .flags import FLAGS, robust_doubts
from .sections.common import NO_LABEL

_NEARLY_ALL = 0.95


def doubts(run: Run, bar: Bar | None) -> list[str]:
    return list(dict.fromkeys(_doubts(run, bar)))


def ranking_doubts(run: Run, bar: Bar | None) -> list[str]:
    """List the doubts about where a submission stands among others."""
    return [*robust_doubts(run), *_missed(run, bar), *_marked(run.marks)]


def _doubts(run: Run, bar: Bar | None) -> Iterator[str]:
    yield from robust_doubts(run)
    if run.dataset.source == "sample":
        yield "This is the sample, not the benchmark: its figures only show that the tools work."
    if unlabelled := [f"{run.totals[key]:,} {word.lower()}" for key, word in NO_LABEL.items() if run.totals[key]]:
        share = sum(run.totals[key] for key in NO_LABEL) / run.totals["n"]
        amount = "under 1%" if share < 0.01 else f"{share:.0%}"
        yield f"Replies that gave no label count as wrong: {', '.join(unlabelled)} ({amount} of all samples)."
    yield from _missed(run, bar)
    yield from _lack_of_skill(run)
    for setting, (probe, blind) in run.dataset.best_blind.items():
        if (accuracy := run.figure("detection", setting, "accuracy")) and accuracy.low <= blind and blind > 0.5:
            yield f"In {setting} it is not clearly better than {BLIND_PROBES[probe]}, which gives {blind:.1%}."
    yield from _marked(mark for mark in run.marks if mark not in (Mark.PARTIAL, Mark.SAMPLE, Mark.INCOMPLETE))
    yield from run.notes


def _missed(run: Run, bar: Bar | None) -> Iterator[str]:
    if bar and bar.is_missed and (figure := run.robust_figure):
        unsure = ", though its interval reaches that" if figure.high >= bar.value else ""
        yield f"Its robust accuracy is below the bar to beat, which is {bar.text}{unsure}."


def _marked(marks: Iterable[Mark]) -> Iterator[str]:
    if others := [mark for mark in marks if mark not in FLAGS]:
        yield f"It is marked {' and '.join(others)}, so a leaderboard will not rank it with full runs."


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
