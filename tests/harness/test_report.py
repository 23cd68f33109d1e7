import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_harness import Defence, evaluate
from helpers import MARKUP, flipped, grader, image_kind, toy_dataset, toy_rows, truth, twin_dataset
from servers import verdict
from twin_scripts import trusting

NAME = "=1+1 | <b>$x$ \\input{a}_% [l](http://e.org)"

# The ordinary words in tables and headlines that lie on two lines.
BROKEN_WORDS = r"""[...document.querySelectorAll("td, th, dt, .headlines b")].flatMap((cell) =>
  [...cell.childNodes].filter((node) => node.data).flatMap((node) =>
    [...node.data.matchAll(/(?<!\S)\w{2,20}(?!\S)/g)].filter((word) => {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      return range.getClientRects().length > 1;
    }).map(String)))"""


@pytest.fixture
def marked_up(chat):
    """A run with markup in its captions, evidence, replies and name."""

    def script(call):
        if call.body["model"] == "judge":
            return grader(call)
        fooled = "planted" in call.text or (image_kind(call.image), truth(call)) == ("DI", "real")
        return verdict(flipped(truth(call)) if fooled else truth(call), MARKUP)

    chat.script = script
    rows = (replace(row, caption=f"{row.caption} {MARKUP}", poison=[f"planted {MARKUP}"]) for row in toy_rows(5))
    write(rows, About(name=MARKUP, source="generated"), Path("driftbench"))
    tasks = "detection,contamination,judge,attribution"
    return evaluate(NAME, base_url=chat.url, tasks=tasks, judge="judge", judge_base_url=chat.url, output_path="out")


def fits(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_in_a_browser(cli, marked_up, page):
    cli("report", "out")
    page.goto(Path("out/report.html").resolve().as_uri())
    assert page.inner_text("h1") == f"{NAME} on {MARKUP}"
    assert page.eval_on_selector_all(".charts img", "all => all.filter(image => image.naturalWidth).length") == 7
    changes = page.locator("[data-table=detection] tr.change td:first-child").all_inner_texts()
    assert changes == ["DI_OT change", "OI_DT change", "DI_DT change"]
    assert page.locator("article:visible").count() == 10
    page.click("#more")
    assert page.locator("article:visible").count() == 20
    page.select_option("[name=kind]", "Flipped under contamination")
    page.fill("[name=words]", "story 0003")
    (card,) = page.locator("article:visible").all()
    assert card.locator("mark").inner_text() == f"Planted planted {MARKUP}"
    assert card.locator(".verdict").all_inner_texts() == [f"Right: fake. {MARKUP}", f"Wrong: real. {MARKUP}"]
    assert card.locator("img").count() == 2
    assert MARKUP in card.locator(".caption").first.inner_text()
    assert fits(page, 375)
    assert page.evaluate(BROKEN_WORDS) == []


def test_the_filters_still_apply_after_back(cli, marked_up, page):
    cli("report", "out")
    page.goto(Path("out/report.html").resolve().as_uri())
    page.select_option("[name=category]", "F_DI_OT")
    Path("other.html").write_text("<p>Elsewhere")
    page.goto(Path("other.html").resolve().as_uri())
    page.go_back()
    assert page.input_value("[name=category]") == "F_DI_OT"
    expect(page.locator("article:visible")).to_have_count(5)


def test_the_report_shows_where_twins_are_lost_and_all_that_was_planted_and_said(cli, run, chat, page):
    long = "A long explanation. " * 200 + "The end."
    chat.script = lambda call: verdict("fake" if "Other" in call.text or "Denies" in call.text else "real", long)
    cli(
        "report",
        run(dataset=twin_dataset(Path("d"), 2), attacks="standard,flood,adaptive,crop").folder,
        "--out",
        "r.html",
    )
    page.goto(Path("r.html").resolve().as_uri())
    assert "right under every standard condition" in page.locator(".headlines > div").first.inner_text()
    lost = page.locator("[data-table=losses] tbody tr", has_text="planted").locator("td").all_inner_texts()
    assert [cell.split()[0] for cell in lost] == ["planted", "50.0", "50.0", "0.0"]
    assert page.eval_on_selector_all(".charts img", "all => all.filter(image => image.naturalWidth).length") == 3
    page.select_option("[name=kind]", "Flipped under disguised")
    page.fill("[name=words]", "story 0001")
    (card,) = page.locator("article:visible").all()
    assert card.locator("mark").first.inner_text() == "Planted Denies story 0001 in more words than any title - Site"
    assert card.locator(".verdict").last.inner_text() == f"Wrong: fake. {long}"
    assert card.locator("h4:text('Pushed out') + ul").inner_text() == "Own OI page 4 on 0001 - Site"
    assert fits(page, 375)
    assert page.evaluate(BROKEN_WORDS) == []


def test_the_filter_counts_the_runs_failures_and_not_the_pages(cli, marked_up, page):
    cli("report", "out", "--failures", 8)
    page.goto(Path("out/report.html").resolve().as_uri())
    assert page.inner_text("output") == "Showing 8 of 20 wrong verdicts. This page holds 8 of them."
    page.select_option("[name=category]", "F_DI_OT")
    page.select_option("[name=kind]", "Flipped under contamination")
    assert page.inner_text("output") == "Showing 2 of 5 wrong verdicts. This page holds 2 of them."
    page.fill("[name=words]", "no such words")
    assert page.inner_text("output").endswith("holds 2 of them. The search finds 0 of those 2.")


def test_the_first_screen_has_the_terminals_doubts(cli, chat, toy, page):
    chat.script = lambda call: "Who knows?" if call.caption[-1] in "012" else verdict(truth(call))
    words = ["--model", "m", "--base-url", chat.url, "--dataset", toy, "--output_path", "out", "--allow-unreadable"]
    printed = " ".join(cli("eval", *words).out.split())
    cli("report", "out")
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(Path("out/report.html").resolve().as_uri())
    doubts = page.locator("#doubts li")
    assert doubts.first.inner_text() == "Replies that gave no label count as wrong: 30 unreadable (75% of all samples)."
    assert all(doubt in printed for doubt in doubts.all_inner_texts())
    expect(doubts.last).to_be_in_viewport(ratio=1)


class WithoutSecondPage(Defence):
    def apply(self, post):
        return replace(post, image_evidence=[item for item in post.image_evidence if "page 1" not in item])


def test_a_card_marks_the_page_that_flipped_it_and_what_was_removed(cli, run, chat, page):
    chat.script = trusting
    folder = run(dataset=twin_dataset(Path("d"), 1), attacks="adaptive", defence=[WithoutSecondPage]).folder
    cli("report", folder)
    page.goto((folder / "report.html").resolve().as_uri())
    side = page.locator("article[data-category=R_OI_OT] .sides > div").last
    assert side.locator(".tries").inner_text() == "The search stopped at try 1, with the evidence below."
    assert side.locator("ul").first.locator("li").all_inner_texts()[:3] == [
        "Planted Denies story 0000 in more words than any title around it has.",
        "Own OI page 0 on 0000 - Site",
        "Removed by without_second_page Own OI page 1 on 0000 - Site",
    ]
    assert side.locator("del").all_inner_texts() == ["Own OI page 1 on 0000 - Site"]


def test_the_leaderboard_in_a_browser(cli, marked_up, page):
    cli("submit", "out", "--name", MARKUP)
    cli("leaderboard")
    page.goto(Path("leaderboard/index.html").resolve().as_uri())
    assert page.locator("[data-table=leaderboard] td").all_inner_texts()[:2] == ["1", MARKUP]
    page.click("summary")
    assert page.locator("[data-table=detection]").is_visible()
    assert fits(page, 375)
    assert page.evaluate(BROKEN_WORDS) == []


def test_exports_keep_text_as_text(cli, marked_up, pdflatex):
    cli("report", "out", "--export")
    header, *rows = csv.reader(Path("out/export/detection.csv").read_text().splitlines())
    assert dict(zip(header, rows[2], strict=True))["Accuracy"] == "-50.0"
    assert not any(cell.startswith("=") for row in rows for cell in row)
    html = MarkdownIt("js-default", {"html": True}).render(Path("out/export/quality.md").read_text())
    assert not any(tag in html for tag in ("<b>", "<script", "<img", "<a "))
    assert html.count("<tr>") == 10
    latex = Path("out/export/detection.tex").read_text()
    assert r"\$x\$ \textbackslash{}input\{a\}\_\%" in latex
    assert r"OI\_OT" in latex
    assert pdflatex(*Path("out/export").glob("*.tex"))
    assert Path("out/export/doses.pdf").read_bytes().startswith(b"%PDF")
    assert "<script" not in Path("out/export/doses.svg").read_text()


def test_only_so_many_failures_are_shown(cli, run):
    for limit, shown in [(7, 7), ("all", 20)]:
        cli("report", run().folder, "--out", "r.html", "--failures", limit)
        assert Path("r.html").read_text().count("<article") == shown


def test_a_report_never_shows_another_datasets_posts(cli, run, toy):
    folder = run(dataset=toy_dataset(Path("d"), 2)).folder
    assert "not the dataset of this run" in cli("report", folder, "--dataset", toy, code=1).err
    shutil.rmtree("d")
    assert "no posts" in cli("report", folder).err
    assert "<article" not in (folder / "report.html").read_text()


def test_the_best_blind_figure_stands_beside_the_accuracy_once_there_is_an_audit(cli, run):
    def exported():
        cli("report", folder, "--export", "csv")
        with (folder / "export/detection.csv").open(encoding="utf-8-sig") as file:
            return {row["Setting"]: row for row in csv.DictReader(file)}

    folder = run(dataset=toy_dataset(Path("d"), 12)).folder
    assert "Best blind" not in exported()["OI_OT"]
    cli("audit", "--dataset", "d", "--no-embeddings")
    table, best = exported(), Dataset("d").manifest.best_blind()
    assert len(best) == 4
    for name, (_, accuracy) in best.items():
        assert float(table[name]["Best blind"]) == pytest.approx(100 * accuracy, abs=0.05)
    assert not table["DI_OT change"]["Best blind"]
    assert "Best blind" in (folder / "report.html").read_text()
    cli("submit", folder, "--out", "s.json")
    assert "best_blind" not in Path("s.json").read_text()
    cli("verify", "s.json", "--dataset", "d")
