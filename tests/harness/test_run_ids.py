import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import driftbench_prompts
from driftbench_harness import dry_run
from driftbench_harness.run import evaluation
from helpers import ROOT

TEMPLATES = Path(driftbench_prompts.__file__).parent


@pytest.fixture
def add_template(monkeypatch):
    def add():
        packaged = shutil.copytree(TEMPLATES, Path("packaged").resolve())
        (packaged / "new.jinja").write_text("A new prompt.")
        monkeypatch.setattr(driftbench_prompts, "files", lambda _: packaged)

    return add


def test_a_new_template_leaves_other_runs_ids(run, add_template):
    before = run(limit=1).run_id
    add_template()
    assert run(limit=1).run_id == before


def test_only_a_changed_template_makes_another_run(run):
    Path("mine").mkdir()
    template = Path(shutil.copy(TEMPLATES / "answer.jinja", "mine"))
    plain = run(limit=1).run_id
    assert run(limit=1, prompts="mine").run_id == plain
    template.write_text(template.read_text() + "Be brief.")
    assert run(limit=1, prompts="mine").run_id != plain


def test_what_a_cache_of_format_3_spent_still_counts(monkeypatch, add_template):
    account = "ba6e602d9de75495"  # as release 0.2.0 names it
    shutil.copytree(ROOT / "tests/stored/v3", "v3")
    with closing(sqlite3.connect("v3/cache/cache.sqlite")) as db, db:
        db.execute("INSERT INTO notes VALUES (?, '3.25')", [f"spent/{account}/{'0' * 32}"])

    async def spent(system):
        return system.resources.pool.ledger.spent

    monkeypatch.setattr(evaluation, "count_calls", spent)
    add_template()
    assert dry_run("gpt-4o-mini", dataset="v3/dataset", cache_dir="v3/cache") == 3.25
