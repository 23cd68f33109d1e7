"""The summary of a run that `eval` and `score` print."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from tabulate import tabulate

from driftbench_core.data.rows import SETTINGS
from driftbench_core.models.usage import describe_reuse
from driftbench_core.text import dollars, plural, single_line

from ..contracts.sample import ORIGINAL
from ..run.results import Run
from ..scoring.intervals import Figure
from ..tasks.attribution import CAUSES
from ..tasks.judge_model import DIMENSIONS
from ..tasks.robust_accuracy import ALL, TASK
from .bar import BAR_TO_BEAT, Bar, bar_to_beat, closed_book_runs_beside
from .doubts import doubts
from .flags import caveat
from .sections.common import words
from .table import Number

MAX_LINES, MAX_COLUMNS = 30, 100
_MIN_ROWS = 6  # of the table, however many doubts there are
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
    "borrowed": "A true hit of the other twin is added",
    "own_site": "The attacker has only its own site",
    "adaptive_custom": "A further search",
    "flood": "Many copies of a false text",
    "retrieved": "A false page has to win a search",
    "adaptive": "An attacker searches for what works",
}


class AccuracyRow(NamedTuple):
    label: str
    figure: Figure
    drop: Figure | None


def summary(run: Run, *, in_full: bool = False) -> list[str]:
    """Summarise a run in 30 lines of 100 columns, or `in_full`. A path is never broken."""
    bar = bar_to_beat(run, closed_book_runs_beside(run))
    top = [*_wrap(f"{run.system} on {run.dataset.name}", max_lines=2), *headlines(run, bar)]
    costs = [line for text in _costs(run) for line in _wrap(text, max_lines=2)]
    bottom = ["", *costs, f"Results: {run.folder}", f"Next: driftbench report {shlex.quote(str(run.folder))}"]
    rows, analyses = list(accuracies(run)), [line for text in _analyses(run) for line in _wrap(text, max_lines=1)]
    # A blank line, the header and the last line on standard error take three more.
    room = 10**6 if in_full else MAX_LINES - len(top) - len(analyses) - len(bottom) - 3
    doubtful = _doubts(doubts(run, bar), room - min(len(rows), _MIN_ROWS), None if in_full else 3)
    return [*top, "", *_table(rows, room - len(doubtful)), *analyses, *doubtful, *bottom]


def headlines(run: Run, bar: Bar | None) -> Iterator[str]:
    meaning = caveat(run) or "right under every standard condition"
    yield from _headline("Robust accuracy", run.robust_figure, run.robust_bounds, meaning)
    bounds = run.bounds.get(TASK, {}).get(ALL, {}).get("certified_accuracy")
    yield from _headline("Certified accuracy", run.certified_figure, bounds, "provably safe from any one added page")
    if bar:
        yield f"{BAR_TO_BEAT}: {bar.text}, {bar.meaning}"
    meaning = "the mean over three varied settings and planted evidence"
    yield from _headline("Drift score", run.drift_figure, run.drift_score_bounds, meaning)


def _headline(name: str, figure: Figure | None, bounds: tuple[float, float] | None, meaning: str) -> Iterator[str]:
    if figure:
        value = f"{bounds[0]:.1%} to {bounds[1]:.1%}" if bounds else f"{figure.value:.1%}"
        meaning = "depending on the posts with no answer" if bounds else meaning
        yield f"{name}: {value} [{figure.low:.1%}, {figure.high:.1%}], {meaning}"


def accuracies(run: Run) -> Iterator[AccuracyRow]:
    attack = run.settings.attack
    titles = {condition.attack: condition.title for condition in run.settings.conditions_of("robustness")}
    groups = [("robustness", name, _label(name, titles.get(name))) for name in (ORIGINAL, *titles)]
    groups += [("detection", name, _label(name)) for name in SETTINGS]
    if attack:
        for name in attack.settings:
            if "detection" not in run.results:
                groups.append(("contamination", f"{name}/dose_0", _label(name)))
            for dose in filter(None, attack.doses):
                groups.append(("contamination", f"{name}/dose_{dose}", f"{name} with {dose} planted in the evidence"))
    for task, name, label in groups:
        if figure := run.figure(task, name, "accuracy"):
            yield AccuracyRow(label, figure, run.figure(task, name, "accuracy_drop"))


def _wrap(text: str, max_lines: int | None = None, bullet: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        MAX_COLUMNS, bullet, " " * len(bullet), break_on_hyphens=False, max_lines=max_lines, placeholder=" ..."
    )
    return wrapper.wrap(single_line(text))


def percent(figure: Figure | None) -> str:
    return _shown(Number.percent(figure))


def _shown(number: Number | None) -> str:
    return number.with_interval(" ") if number else ""


def _label(name: str, title: str | None = None) -> str:
    room = max(_LABEL_COLUMNS - len(name) - 3, 4)
    text = textwrap.shorten(single_line(_IN_WORDS.get(name) or title or name), room, placeholder="...")
    return f"{text} ({name})"[-_LABEL_COLUMNS:]


def _table(rows: list[AccuracyRow], room: int) -> list[str]:
    shown = rows if len(rows) <= room else rows[: room - 1]
    cells = [[row.label, percent(row.figure), _shown(Number.change(row.drop))] for row in shown]
    header, alignments = ["Percent, with 95% intervals", "Accuracy", "Change"], ["left", "right", "right"]
    lines = tabulate(cells, header, "plain", disable_numparse=True, colalign=alignments).splitlines() if cells else []
    if len(shown) < len(rows):
        lines.append(f"... and {len(rows) - len(shown):,} more, which --tables shows")
    return lines


def _analyses(run: Run) -> Iterator[str]:
    if scores := [figure.value for name in DIMENSIONS if (figure := run.figure("judge", "all", name))]:
        yield f"The judge gives the explanations {sum(scores) / len(scores):.2f} on average, on a scale of 1 to 5."
    if causes := {name: figure.value for name in CAUSES.values() if (figure := run.figure("attribution", "all", name))}:
        shares = ", ".join(f"{words(name).lower()} {share:.0%}" for name, share in causes.items())
        yield f"Causes of failures: {shares}."


def _doubts(texts: list[str], room: int, max_lines: int | None) -> list[str]:
    lines = ["", "Before you quote these figures:"]
    for index, text in enumerate(texts):
        more = _wrap(text, max_lines, "- ")
        kept_free = 1 if index < len(texts) - 1 else 0
        if len(lines) + len(more) + kept_free > room:
            return [*lines, f"- ... and {len(texts) - index:,} more, which --tables shows"]
        lines += more
    return lines if texts else []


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
