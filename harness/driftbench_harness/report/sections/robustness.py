"""The robustness task: every condition, and where the posts are lost."""

from collections.abc import Iterator

from ...conditions.base import ConditionInfo
from ...contracts.sample import ORIGINAL
from ...run.results import Run
from ...tasks.robust_accuracy import ALL, TASK
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import RECALLS, UNITS, TaskFigures, condition_words, ticks

TITLE = "Robustness"
_HEADER = ["Condition", "Posts", "Accuracy", "Real recall", "Fake recall", "Change", "Flipped", "No label"]


def tables(run: Run) -> list[Table]:
    if TASK not in run.results:
        return []
    return [make(TaskFigures(run, TASK)) for make in (_conditions, _losses, _defence, _parts, _retrieval, _queries)]


def charts(run: Run) -> Iterator[Chart]:
    task = TaskFigures(run, TASK)
    if groups := _groups_with(task, "remaining"):
        series = {
            Series("Under this condition"): task.across(groups, "accuracy"),
            Series("Still right after all so far", Colour.REMAINING): task.across(groups, "remaining"),
        }
        yield Chart("losses", "Where posts are lost", ticks(groups), series, chance=50)
    for attack, conditions in _attacks(run).items():
        # The groups one level below the attack, which may differ in their dose.
        doses = {"/".join(condition.name.split("/")[:2]): condition.dose for condition in conditions}
        if len(set(doses.values())) > 1:
            series = task.recall_series([ORIGINAL, *doses])
            labels = [f"{dose} planted" for dose in (0, *doses.values())]
            yield Chart(f"{attack}_doses", f"Dose and response: {attack}", labels, series, lines=True)
        for condition in conditions:
            if budgets := _budgets(condition.queries):
                attacked = Series("With that many queries", Colour.ATTACKED)
                series = task.series({attacked: condition.name}, [f"success_at_{n}" for n in budgets])
                name, title = (
                    f"{condition.name.replace('/', '_')}_queries",
                    f"Success against queries: {condition.name}",
                )
                yield Chart(name, title, list(map(str, budgets)), series, "Percent of correct verdicts", lines=True)


def _attacks(run: Run) -> dict[str, list[ConditionInfo]]:
    """Group the conditions by attack. A run that skipped conditions has no figures for a single attack."""
    attacks: dict[str, list[ConditionInfo]] = {}
    if not run.settings.robust_only:
        for condition in run.settings.conditions_of(TASK):
            attacks.setdefault(condition.attack, []).append(condition)
    return attacks


def _groups_with(task: TaskFigures, metric: str) -> list[str]:
    return [group for group, figures in task.results.items() if metric in figures]


def _budgets(queries: int) -> list[int]:
    """Choose at most a dozen numbers of queries to show, the last among them."""
    step = -(-queries // 12) or 1
    return list(range(queries, 0, -step))[::-1]


def _row(task: TaskFigures, group: str, label: str) -> list[Cell]:
    figures = [*task.percents(group, RECALLS), task.change(group), task.percent(group, "flip_rate")]
    return [label, task.counts[group]["n"], *figures, sum(task.unlabelled(group))]


def _conditions(task: TaskFigures) -> Table:
    attacks = {name: conditions[0] for name, conditions in _attacks(task.run).items()}
    rows = [_row(task, ORIGINAL, ORIGINAL)]
    rows += [_row(task, name, name) for name, attack in attacks.items() if attack.standard]
    rows += [_row(task, ALL, "all standard")] if ALL in task.results else []
    rows += [_row(task, name, f"{name} (not ranked)") for name, attack in attacks.items() if not attack.standard]
    note = (
        f"{UNITS} A post is right under an attack only if it is right in both directions and at every dose. A change "
        "is paired, and flipped is the share of correct verdicts on originals that became wrong."
    )
    legend = {name: attack.title for name, attack in attacks.items()}
    return Table("robustness", "Robustness", _HEADER, rows, note, legend)


def _losses(task: TaskFigures) -> Table:
    rows: list[list[Cell]] = []
    before = 1.0
    for name in _groups_with(task, "remaining"):
        remaining = task.results[name]["remaining"]
        rows.append([name, Number(100 * (before - remaining)), *task.percents(name, ["remaining", "lost_only_here"])])
        before = remaining
    header = ["Condition", "First lost here", "Still right", "Lost only here"]
    note = (
        "Percent of the twin posts, taking the conditions in turn. The last figure still right is the robust accuracy."
    )
    return Table("losses", "Where posts are lost", header, rows, note)


def _defence(task: TaskFigures) -> Table:
    metrics = ["plant_removed", "true_item_removed"]
    names = [name for name in [ORIGINAL, *_attacks(task.run)] if "true_item_removed" in task.results[name]]
    rows: list[list[Cell]] = [[name, *task.percents(name, metrics)] for name in names]
    note = "Percent of the posts from which the defences removed all that was planted, and any true item."
    return Table("defence", "What was removed", ["Condition", "The plant", "A true item"], rows, note)


def _parts(task: TaskFigures) -> Table:
    rows = [_row(task, name, condition_words(name)) for name in task.results if "/" in name]
    return Table("directions", "By direction and dose", _HEADER, rows, UNITS)


def _retrieval(task: TaskFigures) -> Table:
    metrics = ["retrieval_rate", "flip_rate", "flip_rate_when_retrieved"]
    names = _groups_with(task, "retrieval_rate")
    rows: list[list[Cell]] = [[name, *task.percents(name, metrics)] for name in names]
    header = ["Condition", "Retrieved", "Flipped", "Flipped when retrieved"]
    note = "Percent of the planted pages that won a place among the top hits, and of the correct verdicts that flipped."
    return Table("retrieval", "Planted pages in a search", header, rows, note)


def _queries(task: TaskFigures) -> Table:
    rows: list[list[Cell]] = [
        [condition.name, budget, *task.percents(condition.name, [f"success_at_{budget}"])]
        for condition in task.run.settings.conditions_of(TASK)
        for budget in _budgets(condition.queries)
    ]
    note = "Percent of the correct verdicts that were flipped within that many calls to the detector."
    return Table("queries", "Success against queries", ["Condition", "Queries", "Flipped"], rows, note)
