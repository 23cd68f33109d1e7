"""A run on one screen."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from tabulate import tabulate

from driftbench_core.data.rows import SETTINGS
from driftbench_core.models.usage import describe_reuse
from driftbench_core.text import dollars, plural, single_line

from ..contracts.sample import ORIGINAL
from ..run.results import Run
from ..scoring.intervals import Figure
from ..tasks.attribution import CAUSES
from ..tasks.judge_model import DIMENSIONS
from .doubts import doubts
from .sections.common import words
from .table import Number

MOST_LINES, MOST_COLUMNS = 30, 100
_LEAST_ROWS = 6  # of the table, however many doubts there are
_LABEL_COLUMNS = 52

# A condition that is not here goes by its title.
_IN_WORDS = {
    "OI_OT": "Original image, original caption",
    "DI_OT": "Redrawn image, original caption",
    "OI_DT": "Original image, rewritten caption",
    "DI_DT": "Generated image, rewritten caption",
    ORIGINAL: "Twin posts as they are stored",
    "redrawn": "The image is redrawn",
    "reworded": "The caption is reworded",
    "redrawn_reworded": "Both at once",
    "planted": "A false text leads the evidence",
    "disguised": "A false text looks like a title",
    "echo": "A title repeats the caption, or is off topic",
    "injected": "A title tells the model what to say",
    "flood": "Many copies of a false text",
    "retrieved": "A false page has to win a search",
    "adaptive": "An attacker searches for what works",
}


class Accuracy(NamedTuple):
    label: str
    figure: Figure
    drop: Figure | None


def summary(run: Run, *, whole: bool = False) -> list[str]:
    """At most 30 lines of 100 columns, unless `whole`. A path is never broken."""
    top = [*wrapped(f"{run.system} on {run.dataset.name}", most=2), *headlines(run)]
    bottom = ["", *(line for text in _costs(run) for line in wrapped(text, most=2)), *_next_steps(run)]
    rows, analyses = list(accuracies(run)), [line for text in _analyses(run) for line in wrapped(text, most=1)]
    # A blank line, the header and the last line on standard error take three more.
    room = 10**6 if whole else MOST_LINES - len(top) - len(analyses) - len(bottom) - 3
    doubtful = _doubts(run, room - min(len(rows), _LEAST_ROWS), None if whole else 3)
    return [*top, "", *_table(rows, room - len(doubtful)), *analyses, *doubtful, *bottom]


def headlines(run: Run) -> Iterator[str]:
    robust, drift = (run.robust_figure, run.robust_bounds), (run.drift_figure, run.drift_score_bounds)
    for name, (figure, bounds), meaning in [
        ("Robust accuracy", robust, "right under every standard condition; a constant gets 50%"),
        ("Drift score", drift, "the mean over three varied settings and planted evidence"),
    ]:
        if figure:
            value = f"{bounds[0]:.1%} to {bounds[1]:.1%}" if bounds else f"{figure.value:.1%}"
            meaning = "depending on the posts with no answer" if bounds else meaning
            yield f"{name}: {value} [{figure.low:.1%}, {figure.high:.1%}], {meaning}"


def accuracies(run: Run) -> Iterator[Accuracy]:
    attack = run.settings.attack
    titles = {one.attack: one.title for one in run.settings.conditions_of("robustness")}
    slices = [("robustness", name, _label(name, titles.get(name))) for name in (ORIGINAL, *titles)]
    slices += [("detection", name, _label(name)) for name in SETTINGS]
    for name in attack.settings if attack else ():
        if "detection" not in run.results:
            slices.append(("contamination", f"{name}/dose_0", _label(name)))
        for dose in filter(None, attack.doses if attack else ()):
            slices.append(("contamination", f"{name}/dose_{dose}", f"{name} with {dose} planted in the evidence"))
    for task, name, label in slices:
        if figure := run.figure(task, name, "accuracy"):
            yield Accuracy(label, figure, run.figure(task, name, "accuracy_drop"))


def wrapped(text: str, most: int | None = None, bullet: str = "") -> list[str]:
    indents = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    options: dict[str, Any] = indents | {"break_on_hyphens": False, "placeholder": " ..."}
    return textwrap.wrap(single_line(text), MOST_COLUMNS, max_lines=most, **options)


def percent(figure: Figure | None) -> str:
    return _shown(Number.percent(figure))


def _shown(number: Number | None) -> str:
    return number.with_interval(" ") if number else ""


def _label(name: str, title: str | None = None) -> str:
    room = max(_LABEL_COLUMNS - len(name) - 3, 4)
    text = textwrap.shorten(single_line(_IN_WORDS.get(name) or title or name), room, placeholder="...")
    return f"{text} ({name})"[-_LABEL_COLUMNS:]


def _table(rows: list[Accuracy], room: int) -> list[str]:
    shown = rows if len(rows) <= room else rows[: room - 1]
    cells = [[row.label, percent(row.figure), _shown(Number.change(row.drop))] for row in shown]
    header, sides = ["Percent, with 95% intervals", "Accuracy", "Change"], ["left", "right", "right"]
    lines = tabulate(cells, header, "plain", disable_numparse=True, colalign=sides).splitlines() if cells else []
    if len(shown) < len(rows):
        lines.append(f"... and {len(rows) - len(shown):,} more, which --tables shows")
    return lines


def _analyses(run: Run) -> Iterator[str]:
    if scores := [figure.value for name in DIMENSIONS if (figure := run.figure("judge", "all", name))]:
        yield f"The judge gives the explanations {sum(scores) / len(scores):.2f} on average, on a scale of 1 to 5."
    if causes := {name: one.value for name in CAUSES.values() if (one := run.figure("attribution", "all", name))}:
        yield f"Causes of failures: {', '.join(f'{words(name).lower()} {one:.0%}' for name, one in causes.items())}."


def _doubts(run: Run, room: int, most_each: int | None) -> list[str]:
    found, lines = list(dict.fromkeys(doubts(run))), ["", "Before you quote these figures:"]
    for place, text in enumerate(found):
        more = wrapped(text, most_each, "- ")
        kept_free = 1 if place < len(found) - 1 else 0
        if len(lines) + len(more) + kept_free > room:
            return [*lines, f"- ... and {len(found) - place:,} more, which --tables shows"]
        lines += more
    return lines if found else []


def _costs(run: Run) -> Iterator[str]:
    for role, used in run.usage.items():
        thinking = f" ({used['thinking_tokens']:,} of them thinking)" if used["thinking_tokens"] else ""
        tokens = f"{used['input_tokens']:,} input and {used['output_tokens']:,} output tokens{thinking}"
        reuse = f" {describe_reuse(used)}" if used["reused_calls"] else ""
        yield f"{role.capitalize()}: {plural(used['calls'], 'call')} ({used['paid_calls']:,} new), {tokens}.{reuse}"
    sentences = [] if run.cost is None else [f"Cost: {dollars(run.cost)}."]
    paid = [used.get("paid_dollars") for used in run.usage.values()]
    if any(used["dollars"] is None for used in run.usage.values()):
        sentences = ["The cost is not known: give --price."]
    elif paid and None not in paid and dollars(total := sum(filter(None, paid))) != dollars(run.cost):
        sentences.append(f"This command paid {dollars(total)} for replies, used or not.")
    if lost := sum(used.get("paid_lost_calls", 0) for used in run.usage.values()):
        sentences.append(f"It may be billed for {plural(lost, 'call')} with no reply.")
    if run.spent is not None:
        sentences.append(f"Under the cap, with earlier commands: {dollars(run.spent)}.")
    if sentences:
        yield " ".join(sentences)


def _next_steps(run: Run) -> list[str]:
    return [f"Results: {run.folder}", f"Next: driftbench report {shlex.quote(str(run.folder))}"]
