import json
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from helpers import SMOLVLM, real_weights, toy_dataset


def lm_eval(cli, *words, **metadata):
    command = [Path(sys.executable).with_name("lm_eval"), "--include_path", cli("lm-eval-path").out.strip(), *words]
    command += ["--apply_chat_template", "--output_path", "lm", "--metadata", json.dumps(metadata)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    (results,) = Path("lm").rglob("results_*.json")
    return json.loads(results.read_text())["results"]


def test_stock_lm_eval_gives_our_figures(cli, chat, run):
    dataset = toy_dataset(Path("d"), 6)
    replies = ["real", "**Label:** Fake", '{"label": "real"}', '```json\n{"label": "fake"}\n```', "No idea."]
    chat.script = lambda call: replies[zlib.crc32(call.text.encode()) % 5]
    ours = run(dataset=dataset).results
    our_prompts = {call.text for call in chat.calls}
    del chat.calls[:]
    model = f"model=m,base_url={chat.url}/chat/completions,num_concurrent=8"
    theirs = lm_eval(
        cli, "--tasks", "driftbench", "--model", "local-chat-completions", "--model_args", model, dataset="d"
    )
    assert {call.text for call in chat.calls} == our_prompts
    assert all(call.image for call in chat.calls)
    for name, found in ours["detection"].items():
        for metric in {"accuracy", "macro_f1", "recall"} & found.keys() if "degree" not in name else ():
            assert theirs["driftbench_detection"][f"{name}_{metric},none"] == pytest.approx(found[metric])
    for metric in ("accuracy", "accuracy_drop", "flip_rate"):
        assert theirs["driftbench_contamination"][f"{metric},none"] == pytest.approx(
            ours["contamination"]["DI_OT"][metric]
        )
    assert 0 < ours["contamination"]["DI_OT"]["accuracy"] < 1


@real_weights
def test_hf_multimodal_with_smolvlm(cli):
    """The images are wide and flat, since this model type splits a square one into 17 tiles."""
    toy_dataset(Path("d"), 1)
    model = ["--model", "hf-multimodal", "--model_args", f"pretrained={SMOLVLM},image_width=256,image_height=16"]
    options = ["--device", "cpu", "--limit", "1", "--gen_kwargs", "max_gen_toks=4", "--log_samples"]
    results = lm_eval(cli, "--tasks", "driftbench_detection", *model, *options, dataset="d")
    assert results["driftbench_detection"]["R_OI_OT_recall,none"] in (0, 1)
    (samples,) = Path("lm").rglob("samples_*.jsonl")
    assert json.loads(samples.read_text())["filtered_resps"][0].strip()
