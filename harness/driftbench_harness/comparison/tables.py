"""A comparison as tables: the systems' figures, and the paired tests."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from driftbench_core.errors import join_truncated
from driftbench_core.text import plural

from ..report.bar import BAR_NOTE, BAR_TO_BEAT
from ..report.flags import FLAGS, robust_doubts, robust_flags
from ..report.summary import percent
from ..report.table import Cell, Number, Table
from ..run.marks import Mark
from ..scoring.paired import LEVEL
from ..tasks.robust_accuracy import ROBUST_ACCURACY
from .comparison import Comparison, PairedTest
from .pairing import ROBUST_VERSION_1, Pairing

LARGE_GAP = 0.05  # from here on, a gap that the test cannot confirm is "undecided" and not "no difference"
_TEST_COLUMNS = ["Posts", "A", "B", "B minus A", "p", "Holm p"]


def systems_table(comparison: Comparison) -> Table:
    leaders = {name: comparison.leaders(name) for name in comparison.measures}
    beside: dict[str, list[Cell]] = {
        "Certified": [Number.percent(run.certified_figure) for run in comparison.runs],
        BAR_TO_BEAT: [bar.number if bar else None for bar in comparison.bars],
    }
    beside = {name: column for name, column in beside.items() if any(column)}
    place = len({ROBUST_ACCURACY, ROBUST_VERSION_1} & set(comparison.measures))  # they lead the measures
    rows: list[list[Cell]] = []
    for index, (run, figures) in enumerate(zip(comparison.runs, comparison.figures, strict=True)):
        numbers = {name: Number.percent(figures.get(name)) for name in comparison.measures}
        cells: list[Cell] = [
            number and replace(number, is_bold=index in leaders[name]) for name, number in numbers.items()
        ]
        cells[place:place] = [column[index] for column in beside.values()]
        articles = len(set().union(*(verdicts.articles for verdicts in comparison.verdicts[index].conditions.values())))
        rows.append([comparison.names[index], *cells, articles, Number.dollars(run.cost)])
    notes = [
        "Accuracy in percent, with 95% intervals clustered by article.",
        "Bold or starred: no other run beats it by a paired test with Holm's correction, and it has at least half as "
        "many posts as the others of which that is true.",
        *([BAR_NOTE] if beside else []),
        *_caveats(comparison),
    ]
    header = ["System", *comparison.measures[:place], *beside, *comparison.measures[place:], "Articles", "Cost, $"]
    return Table("comparison", f"Systems on {comparison.dataset.name}", header, rows, " ".join(notes))


def pairs_table(comparison: Comparison, *, deciding_only: bool = False) -> Table:
    rows: list[list[Cell]] = [
        [comparison.names[test.first], comparison.names[test.second], test.difference.name, *_cells(test)]
        for test in comparison.tests
        if test.is_deciding or not deciding_only
    ]
    header = ["System A", "System B", "Figure", *_TEST_COLUMNS]
    note = " ".join([_method(comparison), *_caveats(comparison)])
    return Table("tests", f"Paired tests on {comparison.dataset.name}", header, rows, note)


def two_runs_table(comparison: Comparison) -> Table:
    (pairing,), (first, second) = comparison.pairings.values(), comparison.names
    rows: list[list[Cell]] = [[test.difference.name, *_cells(test)] for test in comparison.tests]
    notes = [
        _verdict(pairing, first, second),
        *_bars(comparison),
        *pairing.attack_caveats(),
        *pairing.left_out(),
        *_warnings(comparison),
        _method(comparison),
    ]
    title = f"Accuracy on {comparison.dataset.name}. A: {first}. B: {second}."
    return Table("comparison", title, ["", *_TEST_COLUMNS], rows, "\n".join(notes))


def _cells(test: PairedTest) -> list[Cell]:
    difference = test.difference
    shares = [Number.percent(difference.first), Number.percent(difference.second)]
    return [difference.posts, *shares, Number.signed(difference.gain), _p(difference.p_value), _p(test.holm_p_value)]


def _method(comparison: Comparison) -> str:
    return (
        "Each p is from an exact sign-flip test over the articles that both runs have. "
        f"Holm's correction is for {plural(len(comparison.tests), 'test')}."
    )


def _bars(comparison: Comparison) -> Iterator[str]:
    """Give each of two runs' own robust and certified accuracy, and its bar."""
    for letter, run, bar in zip("AB", comparison.runs, comparison.bars, strict=True):
        if bar:
            certified = f", certified {percent(run.certified_figure)}" if run.certified_figure else ""
            yield f"{letter} on all its posts: robust accuracy {percent(run.robust_figure)}{certified}."
            yield f"  {BAR_TO_BEAT}: {bar.text}, {bar.meaning}."


def _warnings(comparison: Comparison) -> list[str]:
    warnings = list(dict.fromkeys(warning for run in comparison.runs for warning in run.dataset.warnings))
    if not all(run.complete for run in comparison.runs):
        warnings.append("A post with no answer counts as wrong, and intervals and tests allow for its being right.")
    doubted = defaultdict(list)
    for name, run in zip(comparison.names, comparison.runs, strict=True):
        for doubt in robust_doubts(run):
            doubted[doubt].append(name)
    for doubt, names in doubted.items():
        warnings.append(f"{'Every run' if len(names) == len(comparison.runs) else '; '.join(names)}: {doubt}")
    if below := [name for name, bar in zip(comparison.names, comparison.bars, strict=True) if bar and bar.is_missed]:
        warnings.append(f"Below the bar to beat: {join_truncated(below, 3, '; ')}.")
    return warnings


def _caveats(comparison: Comparison) -> list[str]:
    notes = _warnings(comparison)
    for mark in dict.fromkeys(
        mark for run in comparison.runs for mark in run.marks if mark not in (Mark.PARTIAL, *FLAGS)
    ):
        names = [name for name, run in zip(comparison.names, comparison.runs, strict=True) if mark in run.marks]
        notes.append(f"Marked {mark}: {'every run' if len(names) == len(comparison.runs) else '; '.join(names)}.")
    if attacks := {
        match.first.attack for pairing in comparison.pairings.values() for match in pairing.differing_attacks()
    }:
        notes.append(f"The runs' attacks differ ({', '.join(sorted(attacks))}), so a gap there may be the attack's.")
    return notes


def _verdict(pairing: Pairing, first: str, second: str) -> str:
    main = pairing.differences[0]
    test = f"({main.name.lower()}, p = {_p(main.p_value).text})"
    if main.p_value < LEVEL:
        winner = f"B ({second})" if main.gain.value > 0 else f"A ({first})"
        is_flagged = main.name == ROBUST_ACCURACY and any(robust_flags(verdicts.run) for verdicts in pairing.verdicts)
        is_doubtful = is_flagged or main.name == ROBUST_VERSION_1 or pairing.differing_attacks()
        return f"The runs differ: {winner} {'scores higher' if is_doubtful else 'is better'} {test}."
    if gaps := [gap for gap in pairing.differences if abs(gap.gain.value) >= LARGE_GAP or gap.p_value < LEVEL]:
        gap = max(gaps, key=lambda difference: abs(difference.gain.value))
        return f"Undecided {test}, with a gap of {Number.signed(gap.gain).text} points at {gap.name}."
    if not all(verdicts.run.complete for verdicts in pairing.verdicts):
        return f"Undecided {test}: some posts have no answer."
    if any(pairing.left_out()):
        return f"Undecided: the runs are close on the posts that both were shown {test}, but some are left out."
    return f"No difference is shown {test}."


def _p(value: float) -> Number:
    return Number(value, None, "{:.3f}" if value >= 0.001 else "{:.1e}")
