import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from helpers import SMOLVLM, real_weights, toy_dataset

# The same command without the index of lm-eval's own tasks, which takes seconds to read.
WITHOUT_ITS_OWN_TASKS = """
import functools
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
TaskManager.__init__ = functools.partialmethod(TaskManager.__init__, include_defaults=False)
cli_evaluate()
"""


def lm_eval(cli, *words, is_stock=True, **metadata):
    program = [Path(sys.executable).with_name("lm_eval")] if is_stock else [sys.executable, "-c", WITHOUT_ITS_OWN_TASKS]
    command = [*program, "--include_path", cli("lm-eval-path").out.strip(), *words]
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
    reported = {name: figures for name, figures in ours["detection"].items() if "degree" not in name}
    for name, figures in reported.items():
        for metric in {"accuracy", "macro_f1", "recall"} & figures.keys():
            assert theirs["driftbench_detection"][f"{name}_{metric},none"] == pytest.approx(figures[metric])
    for metric in ("accuracy", "accuracy_drop", "flip_rate"):
        assert theirs["driftbench_contamination"][f"{metric},none"] == pytest.approx(
            ours["contamination"]["DI_OT"][metric]
        )
    assert 0 < ours["contamination"]["DI_OT"]["accuracy"] < 1


def smolvlm_without_tiles():
    """Link to the model's files, but turn off its splitting of images into tiles, for which lm-eval has no switch."""
    files = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    model = shutil.copytree(files, Path("smolvlm"), copy_function=os.symlink)
    config = model / "preprocessor_config.json"
    changed = json.loads(config.read_text()) | {"do_image_splitting": False}
    config.unlink()  # or the text would be written through the link
    config.write_text(json.dumps(changed))
    return model


@real_weights
def test_hf_multimodal_with_smolvlm(cli):
    toy_dataset(Path("d"), 1)
    model = ["--model", "hf-multimodal", "--model_args", f"pretrained={smolvlm_without_tiles()}"]
    options = ["--device", "cpu", "--limit", "1", "--gen_kwargs", "max_gen_toks=4", "--log_samples"]
    results = lm_eval(cli, "--tasks", "driftbench_detection", *model, *options, is_stock=False, dataset="d")
    assert results["driftbench_detection"]["R_OI_OT_recall,none"] in (0, 1)
    (samples,) = Path("lm").rglob("samples_*.jsonl")
    assert json.loads(samples.read_text())["filtered_resps"][0].strip()
