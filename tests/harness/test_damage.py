"""Datasets and run folders that are damaged, replaced or not writable."""

import os
import random
import shutil
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_harness import Detector, Verdict, evaluate
from helpers import ROOT, gullible, toy_dataset, toy_rows


def test_a_run_finishes_on_the_dataset_that_it_opened():
    class Rebuilds(Detector):
        needs_model = False

        def set_up(self):
            write(toy_rows(1), About(name="other", source="generated"), Path("d"), overwrite=True)

        def detect(self, post):
            return Verdict("real")

    opened = Dataset(toy_dataset(Path("d"))).manifest
    result = evaluate(detector=Rebuilds, dataset="d")
    assert not any(Path("d", shard.path).exists() for shard in opened.shards)
    assert (result.dataset.fingerprint, result.totals["n"]) == (opened.fingerprint, 40)


def test_a_changed_byte_of_a_shard_is_named_or_changes_no_row():
    write((row for row in toy_rows(3) if row.category == "R_DI_OT"), About(name="d", source="pairs"), Path("d"))
    (path,) = Path("d/data").iterdir()
    intact, rows, messages = path.read_bytes(), list(Dataset("d").rows()), []
    draw = random.Random(0)
    # The bytes after a column's name hold its type, which no checksum covers.
    types = [intact.rindex(b"\x07caption%") + offset for offset in range(12)]
    for place in types + draw.sample(range(len(intact)), 600):
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 255]) + intact[place + 1 :])
        try:
            assert list(Dataset("d").rows()) == rows, place
        except DriftBenchError as error:
            messages.append(str(error))
    assert len(messages) > 200
    assert all(message.startswith(f"{path} is damaged") for message in messages)


def test_another_shard_of_the_same_size_is_named():
    shutil.copytree(ROOT / "tests/stored/v1/dataset", "d")
    shutil.copy(*(next(Path("d/data").glob(f"{name}*")) for name in ("R_OI_DT", "R_DI_DT")))
    with pytest.raises(DriftBenchError, match=r"R_DI_DT.* is damaged"):
        list(Dataset("d").rows())


@pytest.mark.parametrize("damage", ["cut", "another run's"])
def test_samples_that_do_not_give_the_results_are_refused(cli, run, chat, damage):
    other = run(model_args="seed=1").folder
    chat.script = gullible
    folder = run(dataset=toy_dataset(Path("d"), poison=3)).folder
    shutil.rmtree("d")
    lines = ((folder if damage == "cut" else other) / "samples.jsonl").read_text().splitlines(keepends=True)
    (folder / "samples.jsonl").write_text("".join(lines[:-1] if damage == "cut" else lines))
    for words in (["report", folder], ["submit", folder], ["compare", other, folder]):
        assert f"{folder / 'samples.jsonl'} is cut short or" in cli(*words, code=1).err


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("file/run", "Cannot write results to file/run"),
        ("taken", "samples.jsonl is a folder"),
        *(
            pytest.param(path, "Permission denied", marks=pytest.mark.skipif(not os.getuid(), reason="root may write"))
            for path in ("locked", "locked/run")
        ),
    ],
)
def test_an_unwritable_output_is_refused_before_any_call(run, chat, output, cause):
    Path("file").touch()
    Path("taken/samples.jsonl").mkdir(parents=True)
    Path("locked").mkdir(mode=0o500)
    with pytest.raises(DriftBenchError, match=cause):
        run(output_path=output)
    assert not chat.calls
