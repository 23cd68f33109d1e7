from pathlib import Path

import pytest

from driftbench_harness import DriftBenchError, Run
from helpers import MARKUP, any_stage, twin_dataset


def test_every_sample_with_its_post_and_the_prompt_of_every_stage(cli, run, chat, toy, page):
    chat.script = lambda call: any_stage(call) + MARKUP
    result = run(dataset=twin_dataset(Path("d"), 2), tasks="robustness", detector="cmie", name="Mine")
    frame = Run.load(result.folder).to_pandas()
    assert (len(frame), result.system) == (result.totals["n"], "Mine")
    assert frame.groupby("id").correct.all().mean() == result.robust_figure.value
    assert {prompt for prompts in frame.prompts for prompt in prompts} == {call.text for call in chat.calls}
    for sample in frame[frame.condition != "adaptive"].itertuples():
        assert sample.stages == ["coexistence", "association", "decision"]
        assert all(text in sample.prompts[2] for text in [sample.caption, *sample.image_evidence])
    reworded = frame[(frame.condition == "reworded") & (frame.label == "fake")].iloc[0]
    assert (reworded.category, reworded.caption[:8]) == ("F_OI_OT", "DT story")

    cli("report", result.folder)
    page.goto((result.folder / "report.html").resolve().as_uri())
    assert page.locator(".stage pre:not(.reply)").first.text_content() in {call.text for call in chat.calls}
    cli("submit", result.folder, "--out", "s.json")
    assert not any(text in Path("s.json").read_text() for text in ("story 000", "Scripted"))
    with pytest.raises(DriftBenchError, match="not the dataset of this run"):
        result.to_pandas(toy)
