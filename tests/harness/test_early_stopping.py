import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from driftbench_harness import DriftBenchError, compare
from driftbench_harness.run.precision import StoppingRule
from driftbench_harness.scoring.intervals import Clusters
from helpers import any_stage, toy_dataset, twin_dataset
from servers import verdict
from twin_scripts import by_pages


@pytest.mark.parametrize(("accuracy", "posts"), [(0.5, 2), (0.95, 8), (0.97, 2)])
def test_the_interval_still_covers(accuracy, posts):
    """benchmarks/precision.py has more cases and more draws."""
    random, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        shares = random.binomial(posts, random.beta(2 * accuracy, 2 * (1 - accuracy), 3000)) / posts
        rule = StoppingRule(3)
        while True:
            articles = rule.next_look
            value, low, high = Clusters(np.arange(articles), articles).ratio(shares[:articles]).share()
            if rule.is_met(articles, max(value - low, high - value)):
                break
        covered += low <= accuracy <= high
    assert covered >= 0.94 * 2000


def test_a_run_stops_at_its_precision_whatever_the_concurrency(cli, run, chat):
    chat.script = any_stage
    options = {"dataset": toy_dataset(Path("d"), 150, images=False), "precision": 4}
    result = run(concurrency=256, **options)
    value, low, high = result.drift_figure
    assert 0.036 < max(value - low, high - value) <= 0.04
    assert len(chat.calls) <= 10 * result.settings.articles * 1.1 < 1500
    assert ("limited" in result.marks, result.usage["model"]["calls"]) == (True, 10 * result.settings.articles)
    assert not result.is_capped
    assert run(concurrency=1, **options).results == result.results
    assert run(dataset="d").folder != result.folder
    cli("submit", result.folder, "--out", "s.json")
    cli("verify", "s.json", "--dataset", "d")
    with pytest.raises(DriftBenchError, match="in points"):
        run(precision=0)


def test_skipping_conditions_gives_the_same_robust_accuracy(cli, run, chat):
    def mostly_right(call):
        is_real = by_pages(call.items) == "real"
        return verdict("real" if is_real == bool(zlib.crc32(call.text.encode()) % 20) else "fake")

    chat.script, dataset = mostly_right, twin_dataset(Path("d"), 20)
    short = run(dataset=dataset, robust_only=True)
    calls, full = len(chat.calls), run(dataset=dataset, tasks="robustness")
    assert calls < 0.85 * len(chat.calls)
    assert 0.1 < short.robust_figure.value < 0.5
    assert (short.robust_figure, short.marks) == (full.robust_figure, [])
    for name, figures in short.results["robustness"].items():
        assert figures.items() <= full.results["robustness"][name].items()
    assert [(test.difference.name, test.difference.gain.value) for test in compare(short, full).tests] == [
        ("Robust accuracy", 0),
        ("original", 0),
    ]
    cli("report", short.folder)
    cli("submit", short.folder, "--out", "submissions/s.json")
    assert re.search(r"1 +scripted", cli("leaderboard", "--dataset", dataset).out)

    stated = json.loads(Path("submissions/s.json").read_text())
    wrong = next(line for line in stated["predictions"] if line["prediction"][0] != line["id"][0].lower())
    stated["predictions"].remove(wrong)
    Path("edited.json").write_text(json.dumps(stated))
    assert "predictions are missing" in cli("verify", "edited.json", "--dataset", dataset, code=1).err
    for other in ({"attacks": "standard,flood"}, {"attacks": "echo"}, {"tasks": "detection,robustness"}):
        with pytest.raises(DriftBenchError, match="--robust-only"):
            run(dataset=dataset, robust_only=True, **other)
