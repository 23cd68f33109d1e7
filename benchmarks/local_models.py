"""Real models on this machine."""

import json
import os
import shutil
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

import data
from driftbench_harness import Run
from harnesses import FIXED, dataset, lm_eval
from measure import DRIFTBENCH, HERE, measure, show

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def smolvlm():
    """lm-eval has no switch for image splitting, so both harnesses run a copy of the model that has it off."""
    files = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    model = shutil.copytree(files, Path("smolvlm").resolve(), dirs_exist_ok=True)
    config = model / "preprocessor_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"do_image_splitting": False}))
    return model


def local():
    """Ours runs with no flags. lm-eval is set to match it, and gets the same plan, so both make the same calls."""
    model, table = smolvlm(), []
    theirs = ["--model", "hf-multimodal", "--model_args", f"pretrained={model},dtype=bfloat16", "--device", "cpu"]
    theirs += ["--gen_kwargs", "max_gen_toks=128", "--batch_size", 8]  # its fastest here
    for number, (tasks, rows) in enumerate([("detection,contamination", 128), ("robustness", 64)]):
        folder = dataset(rows)
        ours = [DRIFTBENCH, "eval", "--model", f"hf:{model}", "--dataset", folder, "--tasks", tasks]
        ours += ["--attacks", FIXED] if tasks == "robustness" else []
        commands = {
            "driftbench eval": [*ours, "--output_path", full := f"full{number}"],
            "the same, labels only": [
                *ours,
                "--model_args",
                "max_tokens=0",
                "--output_path",
                brief := f"brief{number}",
            ],
            "lm-eval": lm_eval(tasks, folder, *theirs),
        }
        costs = {name: measure(*command) for name, command in commands.items()}
        runs = [Run.load(full), Run.load(brief)]
        assert [sample.prediction for sample in runs[0].samples()] == [
            sample.prediction for sample in runs[1].samples()
        ]
        calls, first = runs[0].usage["model"]["calls"], costs["driftbench eval"].seconds
        assert calls == runs[0].totals["n"]
        table += [[tasks, calls, name, s, s / first, round(peak)] for name, (s, peak) in costs.items()]
    show("SmolVLM-256M", ["Tasks", "Calls", "Harness", "Seconds", "Relative", "Peak MB"], table)


def similarity():
    """BENCH_DATASET may name a further dataset, by its absolute path."""
    table = []
    for folder in [
        data.dataset(Path("texts").resolve(), 1576, None),
        dataset(400),
        *filter(None, [os.environ.get("BENCH_DATASET")]),
    ]:
        measure(DRIFTBENCH, "export", "--dataset", folder, "--out", posts := Path(f"posts-{Path(folder).name}"))
        bare = measure(sys.executable, HERE / "peer_embed.py", posts).seconds
        ours = measure(DRIFTBENCH, "eval", "--detector", "similarity", "--dataset", folder).seconds
        table.append([Path(folder).name, bare, ours, ours / bare])
    show("similarity", ["Dataset", "Bare loop, s", "driftbench eval, s", "Relative"], table)


def demo():
    table = [[" ".join(words), measure(DRIFTBENCH, *words).seconds] for words in (["demo"], ["demo", "--paper"])]
    show("The demo", ["Command", "Seconds"], table)
