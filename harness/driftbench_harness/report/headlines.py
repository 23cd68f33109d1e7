"""The figures at the top of a report."""

from collections.abc import Iterator

from ..contracts.sample import ORIGINAL
from ..run.results import Run
from .bar import BAR_TO_BEAT, Bar
from .flags import caveat
from .table import Number


def headlines(run: Run, bar: Bar | None) -> Iterator[tuple[str, Number | None, str]]:
    """Give each headline's name, its number if the run has it, and its meaning."""
    meaning = (
        "Twin posts that are right under every standard condition. A constant answer gets 50, and nothing that "
        "reads only the caption gets more."
    )
    name = f"Robust accuracy ({caveat(run)})" if caveat(run) else "Robust accuracy"
    yield name, Number.percent(run.robust_figure), meaning

    meaning = "Twin posts that are right under drift, and that provably no one added page can flip."
    yield "Certified accuracy", Number.percent(run.certified_figure), meaning

    if bar:
        yield BAR_TO_BEAT, bar.number, f"{bar.text.capitalize()}, {bar.meaning}."

    meaning = "On the same posts as they are stored. Twins are a real and a fake post with one caption."
    yield "Accuracy on twins", Number.percent(run.figure("robustness", ORIGINAL, "accuracy")), meaning

    meaning = "The mean accuracy over the paper's three varied settings and its attack."
    yield "Drift score", Number.percent(run.drift_figure), meaning

    meaning = "On all posts with their original image and caption."
    yield "Accuracy on originals", Number.percent(run.figure("detection", "OI_OT", "accuracy")), meaning

    meaning = "Points of accuracy, on the same posts with the image redrawn."
    yield "Change with redrawn images", Number.change(run.figure("detection", "DI_OT", "accuracy_drop")), meaning

    if attack := run.settings.attack:
        drop = run.figure("contamination", attack.settings[0], "accuracy_drop")
        meaning = "Points of accuracy, on the same posts with a misleading text among their evidence."
        yield "Change with planted evidence", Number.change(drop), meaning

    auroc = run.figure("detection", "OI_OT", "auroc") or run.figure("robustness", ORIGINAL, "auroc")
    meaning = "The chance that a fake post gets a higher probability than a real one. A coin gets 0.5."
    yield "AUROC on originals", Number.decimal(auroc, 3), meaning
