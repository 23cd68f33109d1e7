"""The robustness task: every condition, and where the posts are lost."""

from collections.abc import Iterator

from ...conditions.base import ConditionInfo
from ...contracts.sample import ORIGINAL
from ...run.results import Run
from ...tasks.robustness import ALL, TASK
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import NO_LABEL, RECALLS, UNITS, Headline, recalls_across, shares, subject, ticks, within

TITLE = "Robustness"


def headlines(run: Run) -> Iterator[Headline]:
    yield Headline(
        "Robust accuracy",
        Number.percent(run.robust_figure),
        "Twin posts that are right under every standard condition. A constant answer gets 50, and nothing that "
        "reads only the caption gets more.",
    )
    yield Headline(
        "Accuracy on twins",
        Number.percent(run.figure(TASK, ORIGINAL, "accuracy")),
        "On the same posts as they are stored. Twins are a real and a fake post with one caption.",
    )


def tables(run: Run) -> Iterator[Table]:
    if TASK in run.results:
        for make in (_conditions, _losses, _defence, _parts, _retrieval, _queries):
            yield make(run)


def charts(run: Run) -> Iterator[Chart]:
    if names := _in_turn(run):
        remaining = Series("Still right after all so far", Colour.REMAINING)
        series = {
            Series("Under this condition"): [run.figure(TASK, name, "accuracy") for name in names],
            remaining: [run.figure(TASK, name, "remaining") for name in names],
        }
        yield Chart("losses", "Where posts are lost", ticks(names), series, chance=50)
    for attack, conditions in _attacks(run).items():
        # The slices one level below the attack, if they differ in their dose.
        doses = {"/".join(one.name.split("/")[:2]): one.dose for one in conditions}
        if len(set(doses.values())) > 1:
            series = recalls_across(run, TASK, [ORIGINAL, *doses])
            labels = [f"{dose} planted" for dose in (0, *doses.values())]
            yield Chart(f"{attack}_doses", f"Dose and response: {attack}", labels, series, lines=True)
        for one in conditions:
            if budgets := _budgets(one.queries):
                attacked = Series("With that many queries", Colour.ATTACKED)
                series = within(run, TASK, {attacked: one.name}, [f"success_at_{n}" for n in budgets])
                name, title = f"{one.name.replace('/', '_')}_queries", f"Success against queries: {one.name}"
                yield Chart(name, title, list(map(str, budgets)), series, "Percent of correct verdicts", lines=True)


def _attacks(run: Run) -> dict[str, list[ConditionInfo]]:
    found: dict[str, list[ConditionInfo]] = {}
    for condition in () if run.settings.robust_only else run.settings.conditions_of(TASK):
        found.setdefault(condition.attack, []).append(condition)
    return found


def _in_turn(run: Run) -> list[str]:
    return [name for name, figures in run.results.get(TASK, {}).items() if "remaining" in figures]


def _budgets(queries: int) -> list[int]:
    """At most a dozen numbers of queries to show, the last among them."""
    step = -(-queries // 12) or 1
    return list(range(queries, 0, -step))[::-1]


_HEADER = ["Condition", "Posts", "Accuracy", "Real recall", "Fake recall", "Change", "Flipped", "No label"]


def _row(run: Run, name: str, label: str) -> list[Cell]:
    counts = run.counts[TASK][name]
    change = Number.change(run.figure(TASK, name, "accuracy_drop"))
    figures = [*shares(run, TASK, name, RECALLS), change, *shares(run, TASK, name, ["flip_rate"])]
    return [label, counts["n"], *figures, sum(counts[status] for status in NO_LABEL)]


def _conditions(run: Run) -> Table:
    attacks = _attacks(run)
    rows = [_row(run, ORIGINAL, ORIGINAL)]
    rows += [_row(run, name, name) for name, found in attacks.items() if found[0].standard]
    rows += [_row(run, ALL, "all standard")] if ALL in run.results[TASK] else []
    rows += [_row(run, name, f"{name} (not ranked)") for name, found in attacks.items() if not found[0].standard]
    note = (
        f"{UNITS} A post is right under an attack only if it is right in both directions and at every dose. A change "
        "is paired, and flipped is the share of correct verdicts on originals that became wrong."
    )
    legend = {name: found[0].title for name, found in attacks.items()}
    return Table("robustness", f"Robustness: {subject(run)}", _HEADER, rows, note, legend)


def _losses(run: Run) -> Table:
    rows: list[list[Cell]] = []
    before = 1.0
    for name in _in_turn(run):
        remaining = run.results[TASK][name]["remaining"]
        rows.append(
            [name, Number(100 * (before - remaining)), *shares(run, TASK, name, ["remaining", "lost_only_here"])]
        )
        before = remaining
    header = ["Condition", "First lost here", "Still right", "Lost only here"]
    note = (
        "Percent of the twin posts, taking the conditions in turn. The last figure still right is the robust accuracy."
    )
    return Table("losses", f"Where posts are lost: {subject(run)}", header, rows, note)


def _defence(run: Run) -> Table:
    metrics = ["plant_removed", "true_item_removed"]
    names = [name for name in [ORIGINAL, *_attacks(run)] if metrics[1] in run.results[TASK][name]]
    rows: list[list[Cell]] = [[name, *shares(run, TASK, name, metrics)] for name in names]
    note = "Percent of the posts from which the defences removed all that was planted, and any true item."
    return Table("defence", f"What was removed: {subject(run)}", ["Condition", "The plant", "A true item"], rows, note)


def _parts(run: Run) -> Table:
    rows = [_row(run, name, name.replace("_", " ").replace("/", ", ")) for name in run.results[TASK] if "/" in name]
    return Table("directions", f"By direction and dose: {subject(run)}", _HEADER, rows, UNITS)


def _retrieval(run: Run) -> Table:
    metrics = ["retrieval_rate", "flip_rate", "flip_rate_when_retrieved"]
    names = [name for name, figures in run.results[TASK].items() if metrics[0] in figures]
    rows: list[list[Cell]] = [[name, *shares(run, TASK, name, metrics)] for name in names]
    header = ["Condition", "Retrieved", "Flipped", "Flipped when retrieved"]
    note = "Percent of the planted pages that won a place among the top hits, and of the correct verdicts that flipped."
    return Table("retrieval", f"Planted pages in a search: {subject(run)}", header, rows, note)


def _queries(run: Run) -> Table:
    rows: list[list[Cell]] = [
        [one.name, budget, *shares(run, TASK, one.name, [f"success_at_{budget}"])]
        for one in run.settings.conditions_of(TASK)
        for budget in _budgets(one.queries)
    ]
    note = "Percent of the correct verdicts that were flipped within that many calls to the detector."
    return Table("queries", f"Success against queries: {subject(run)}", ["Condition", "Queries", "Flipped"], rows, note)
