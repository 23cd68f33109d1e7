import json
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_builder.review.agreement import fleiss_kappa
from driftbench_core.data.manifest import About
from helpers import MARKUP, toy_rows


def test_kappa_matches_the_published_example():
    """Fourteen raters, ten subjects and five categories: the worked example of Wikipedia's "Fleiss' kappa"."""
    votes = [[0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]]
    votes += [[7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]]
    assert fleiss_kappa(votes) == pytest.approx(0.210, abs=0.0005)
    assert fleiss_kappa([[3, 0], [3, 0]]) is None


def sign_in(page, rater):
    page.fill("#rater", rater)
    page.press("#rater", "Enter")


def answers(page):
    return [radio.get_attribute("value") for radio in page.locator(":checked").all()]


def reopen(page, stored=None):
    # Chromium does not always carry a file's storage through a reload that follows at once, so the
    # test hands over what the page stored.
    stored = stored or page.evaluate("({...localStorage})")
    page.add_init_script(f"localStorage.clear(); Object.assign(localStorage, {json.dumps(stored)})")
    page.reload()


@pytest.fixture
def sheet(cli, toy, page):
    cli("review", "--dataset", toy, "--count", 1)
    page.goto(Path("review.html").resolve().as_uri())
    return page


def test_a_name_shows_only_its_own_answers(sheet):
    assert sheet.get_by_label("Yes").first.is_disabled()
    sheet.fill("#rater", "Ann")
    sheet.get_by_label("No", exact=True).first.check()
    sheet.fill("#rater", "")
    for letter in "Anna":
        sheet.keyboard.type(letter)
        assert answers(sheet) == []
    sheet.get_by_label("Yes").nth(1).check()
    assert answers(sheet) == ["yes"]
    sheet.fill("#rater", " ann ")
    sheet.keyboard.press("Tab")
    assert answers(sheet) == ["no"]


@pytest.mark.parametrize("name", ["Ada", ""])
def test_unfinished_answers_of_an_older_page_go_to_their_rater(sheet, name):
    key = f"driftbench-review-{sheet.get_attribute('#sheet', 'data-sheet')}"
    reopen(sheet, {key: json.dumps({"rater": name, "pair1": "no", "pair3": "yes"})})
    sign_in(sheet, "Bo")
    assert answers(sheet) == []
    sheet.get_by_label("Yes").first.check()
    reopen(sheet)
    sign_in(sheet, "Ada")
    if not name:
        sheet.get_by_text("They are mine").click()
    assert answers(sheet) == ["no", "yes"]
    assert sheet.locator("#unnamed").is_hidden()
    sign_in(sheet, "Bo")
    assert answers(sheet) == ["yes"]


IS_IN_VIEW = """async () => {
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const shown = [document.activeElement, ...document.activeElement.closest(".card").querySelectorAll("img")];
  return shown.map((element) => {
    const { top, bottom, left, width } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => document.elementFromPoint(left + width / 2, y) === element);
  });
}"""


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (375, 667), (667, 375)])
def test_tab_keeps_both_images_and_the_answer_in_view(cli, sample, page, width, height):
    cli("review", "--dataset", sample, "--count", 2)
    page.set_viewport_size({"width": width, "height": height})
    page.goto(Path("review.html").resolve().as_uri())
    sign_in(page, "Ann")
    page.get_by_text("Save answers").focus()
    for key in ["Tab"] * 8 + ["Shift+Tab"] * 7:
        page.keyboard.press(key)
        assert page.evaluate(IS_IN_VIEW) == [True] * 3
        page.keyboard.press("Space")
    assert answers(page) == ["yes"] * 8


def test_two_raters_in_a_browser(cli, page):
    rows = (replace(row, caption=row.caption + MARKUP) for row in toy_rows(3))
    write(rows, About(name="d", source="generated"), Path("driftbench"))
    cli("review", "--count", 2)
    page.goto(Path("review.html").resolve().as_uri())
    assert page.locator("section").count() == 8
    assert MARKUP in page.locator("section p").first.inner_text()
    for rater, doubts in [("Ada", 2), ("Bo", 1)]:
        sign_in(page, rater)
        assert answers(page) == []
        for number, card in enumerate(page.locator("section").all()):
            card.get_by_label("No" if number < doubts else "Yes").check()
    reopen(page)
    assert page.input_value("#rater") == ""
    assert answers(page) == []
    for rater in ("Ada", "Bo"):
        sign_in(page, rater)
        assert page.inner_text("#progress") == "8 of 8 answered"
        with page.expect_download() as saving:
            page.get_by_role("button").click()
        saving.value.save_as(f"{rater}.json")

    cli("review", "Ada.json", "Bo.json", "--out", "scores.json")
    scores = json.loads(Path("scores.json").read_text())["all"]
    assert scores == pytest.approx({"pairs": 8, "accuracy": 13 / 16, "majority_accuracy": 6 / 8, "kappa": 23 / 39})
    assert "both by Ada" in cli("review", "Ada.json", "Ada.json", code=1).err
    Path("Cy.json").write_text(json.dumps(json.loads(Path("Bo.json").read_text()) | {"sheet": "another"}))
    assert "different pages" in cli("review", "Ada.json", "Cy.json", code=1).err
