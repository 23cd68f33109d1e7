import asyncio
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import tenacity
from hypothesis import settings
from playwright.sync_api import sync_playwright

from driftbench_builder.sample import build_sample
from driftbench_core.calls import caller
from driftbench_core.models.providers import OWN_SERVER, PROVIDERS
from driftbench_core.retrieval.web import CloudVision, Serper
from driftbench_harness import evaluate
from driftbench_harness.cli import main
from helpers import toy_dataset, write_seeds, writer
from servers import Search, chat_server, serving

os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HUB_DISABLE_TELEMETRY="1")

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's files, cache or keys."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRIFTBENCH_CACHE_DIR", str(tmp_path / "cache"))
    keys = [provider.key_variable for provider in (*PROVIDERS.values(), OWN_SERVER)]
    for variable in (*keys, "SERPER_API_KEY", "GOOGLE_VISION_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(caller, "BACKOFF", tenacity.wait_none())


@pytest.fixture
def chat():
    with chat_server() as server:
        yield server


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return toy_dataset(tmp_path_factory.mktemp("toy") / "toy", poison=3)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample") / "sample"
    build_sample(folder)
    return folder


@pytest.fixture
def run(chat, toy):
    """Evaluate the scripted server, on the toy dataset unless told otherwise."""
    return lambda **arguments: evaluate("scripted", **{"base_url": chat.url, "dataset": toy} | arguments)


@pytest.fixture
def cli(capsys):
    def call(*words, code=0):
        exit_code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert exit_code == code, out + err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def generate(chat):
    """The words of a trial build with a scripted text model. Later flags override these."""
    chat.script = writer
    return [
        *("build", "generate", "--seeds", write_seeds(), "--base-url", chat.url, "--image-model", "stand-in"),
        *("--retriever", "local", "--embedder", "pixels", "--no-fidelity-check"),
    ]


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        # Playwright leaves its event loop marked as running, which would break `asyncio.run` in other tests.
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield chromium, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def page(browser):
    """A real browser tab, with storage of its own. It must stay offline and raise no script error."""
    chromium, loop = browser
    asyncio._set_running_loop(loop)
    with ExitStack() as stack:
        stack.callback(asyncio._set_running_loop, None)
        tab = stack.enter_context(chromium.new_context()).new_page()
        trouble = []
        tab.on("pageerror", trouble.append)
        tab.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        tab.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
        yield tab
        assert not trouble


@pytest.fixture
def pdflatex():
    """Compile tables into a paper, and give its number of pages. Nothing may stick out."""
    if not shutil.which("pdflatex") and not os.environ.get("CI"):
        pytest.skip("no pdflatex on PATH")

    def compile_(*files, options=""):
        body = "".join(rf"\input{{{file}}}\clearpage" for file in files)
        preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}"
        Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], capture_output=True, input=b""
        )
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log
        assert not re.search(r"Overfull|Float too large", log), log
        return int(re.search(r"\((\d+) pages?", log)[1])

    return compile_


@pytest.fixture
def search(monkeypatch):
    server = Search()
    with serving(server.handle) as url:
        for service, name in [(Serper, "serper"), (CloudVision, "vision")]:
            monkeypatch.setattr(service, "url", f"{url}/{name}")
            monkeypatch.setenv(service.key_variable, f"key-of-{name}")
        yield server
