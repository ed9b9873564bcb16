"""Each of the workbench's jobs, end to end in Chromium."""

import json
import re
import threading
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from tiny_language_models import tiny

import unmask
from unmask.demo import loans

ROWS, LABELS = loans.history(400)
MODEL = loans.train(ROWS, LABELS)
DECLINED = int(np.abs(MODEL.predict_proba(ROWS)[:, 1] - 0.8).argmin())
expect.set_options(timeout=60_000)


@pytest.fixture
def visit(browser):
    """Serve, and open a page that fails its test on a script's error, a dialog, or a request to anywhere else."""
    page, faults = browser.new_page(), []
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:", "blob:")) or faults.append(request.url),
    )
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    with ExitStack() as stack:

        def open_workbench(address, *arguments, **options):
            page.goto(stack.enter_context(unmask.serve(*arguments, **options)).url + address)
            return page

        yield open_workbench
        page.close()
    assert faults == []


def settled(page, pane="#current"):
    expect(page.locator(f"{pane}[aria-busy=false]:not(.stale)")).to_have_count(1)
    return page.locator(pane)


def test_browse_to_an_error_by_keyboard(visit):
    page = visit("", MODEL, ROWS, LABELS)
    wrong = np.flatnonzero(MODEL.predict(ROWS) != LABELS)
    page.get_by_label("Errors only").press("Space")
    expect(page.locator("#count")).to_contain_text(f"of {len(wrong)}")
    page.locator(".cases tbody a").first.press("Enter")
    expect(page.locator("#case-name")).to_have_text(f"Case {wrong[0]}")
    expect(settled(page)).to_contain_text("Faithful")
    page.locator("#back").press("Enter")
    page.get_by_label("Search").fill("nothing like it")
    expect(page.locator("#list")).to_contain_text("No case matches")


def test_what_if_with_a_curve_undo_and_reset(visit):
    page = visit(f"#/case/{DECLINED}", MODEL, ROWS, LABELS)
    amount, before = page.get_by_label("Loan amount", exact=True), settled(page).locator("h1").inner_text()
    amount.fill("5")
    expect(page.locator("#current h1")).to_contain_text(
        MODEL.predict(ROWS.iloc[[DECLINED]].assign(**{"Loan amount": 5}))[0]
    )
    expect(page.locator("#second h1")).to_have_text(before)
    expect(page.locator(".cell.changed")).to_contain_text("Far from the data")
    page.get_by_label("Curve of Savings").click()
    expect(page.locator("#curve path.line")).not_to_have_count(0)
    page.get_by_role("button", name="Reset").click()
    expect(amount).to_have_value(str(ROWS["Loan amount"][DECLINED]))
    page.get_by_role("button", name="Undo").click()
    expect(amount).to_have_value("5")


def test_a_counterfactual_respects_a_lock_and_is_applied_and_saved(visit):
    page = visit(f"#/case/{DECLINED}", MODEL, ROWS, LABELS)
    page.get_by_label("Lock Loan amount").click()
    page.get_by_role("button", name="What would change it?").click()
    page.get_by_role("button", name="Apply option 1").click()
    expect(page.locator("#current h1")).to_contain_text("approved")
    assert "Loan amount" not in "".join(page.locator(".cell.changed label").all_inner_texts())
    with page.expect_download() as download:
        page.get_by_role("button", name="Save JSON").click()
    assert unmask.load(download.value.path()).prediction == "approved"


def test_compare_and_follow_the_overview_to_its_cases(visit):
    challenger = loans.train(ROWS[:40], LABELS[:40])
    differ = np.flatnonzero(challenger.predict(ROWS) != MODEL.predict(ROWS))
    page = visit("#/overview", MODEL, ROWS, LABELS, challenger=challenger)
    expect(page.locator("#review")).to_contain_text("AUC")
    page.get_by_role("link", name="The two models disagree").click()
    expect(page.locator("#count")).to_contain_text(f"of {len(differ)}")
    page.locator(".cases tbody tr").first.click()
    page.get_by_label("Beside it").select_option("challenger")
    expect(page.locator("#second h1")).to_contain_text(challenger.predict(ROWS)[differ[0]])
    page.get_by_label("Beside it").select_option("case")
    page.get_by_label("Its name").fill(str(DECLINED))
    expect(page.locator("#second h1")).to_contain_text("declined")


def test_a_case_shows_no_controls_until_it_is_open(visit):
    page, held = visit("#/", MODEL, ROWS, LABELS), []
    page.route("**/api/case?*", lambda route: held.append(route))
    page.locator(".cases tbody tr").first.click()
    while not held:
        page.wait_for_timeout(10)
    assert page.get_by_label("Beside it").is_hidden()
    held[0].continue_()
    expect(page.get_by_label("Beside it")).to_be_visible()


def test_the_overviews_charts_lead_to_their_own_cases(visit):
    groups = {
        "veteran": np.where(np.arange(400) < 90, "yes", "no"),
        "student": np.where(np.arange(400) < 60, "yes", "no"),
    }
    page = visit("#/overview", MODEL, ROWS, LABELS, sensitive=groups)
    missed = ((MODEL.classes_[0] == LABELS) & (MODEL.predict(ROWS) == MODEL.classes_[1])).sum()
    for title, at, size in [
        ("Groups by “veteran”", 1, 90),
        ("ratio by “student”", 1, 60),
        ("Confusion matrix", 1, missed),
    ]:
        page.locator("#review section:is(.bars, .table)", has_text=title).first.locator("a").nth(at).click()
        expect(page.locator("#count")).to_have_text(re.compile(f"of {size}$"))
        page.go_back()


def test_another_case_goes_by_the_name_in_the_list(visit):
    page = visit("#/case/0", lambda rows: rows["a"].to_numpy() * 1.0, pd.DataFrame({"a": [111, 222, 333]}, [2, 0, 1]))
    page.get_by_label("Beside it").select_option("case")
    page.get_by_label("Its name").fill("1")
    expect(page.locator("#second h1")).to_contain_text("333")


def test_a_counterfactual_of_a_row_with_odd_cells_changes_only_what_it_says(visit):
    rows = pd.DataFrame({"a": np.arange(60.0), "gap": [np.nan, 1, 2] * 20, "small": np.float32([0.1, 0.7] * 30)})
    rows = rows.assign(
        day=pd.date_range("2020-01-01", periods=60), kind=[None, " x", " y"] * 20, flag=[True, False] * 30
    )
    page = visit("#/case/0", lambda x: np.c_[x["a"] < 30, x["a"] >= 30] * 0.8 + 0.1, rows)
    page.get_by_role("button", name="What would change it?").click()
    page.get_by_role("button", name="Apply option 1").click()
    expect(page.locator("#current h1")).to_contain_text("class 1")
    assert page.locator(".cell.changed label").all_inner_texts() == ["a"]


def test_texts_stay_text_and_an_error_or_a_late_reply_loses_nothing(visit):
    markup, held, release = "<img src=x onerror=alert(1)>", threading.Event(), threading.Event()

    def goodness(texts):
        if any("crash" in text for text in texts):
            raise ValueError(markup)
        if any("slow" in text for text in texts):
            held.set()
            release.wait(30)
        return np.array([100.0 + 11 * text.count("good") for text in texts])

    page = visit("", goodness, [f"good {markup} good", "dull"])
    page.get_by_text(markup).click()
    expect(settled(page).locator("h1")).to_contain_text("122")
    page.locator(".words button").first.click()
    expect(page.locator("#current h1")).to_contain_text("111")
    area = page.get_by_label("The text")
    area.fill("crash now")
    expect(page.locator("#current .error")).to_contain_text(markup)
    expect(area).to_have_value("crash now")
    area.fill("slow")
    while not held.is_set():
        page.wait_for_timeout(20)
    area.fill("good good good")
    expect(page.locator("#current h1")).to_contain_text("133")
    release.set()
    page.wait_for_timeout(300)
    expect(page.locator("#current h1")).to_contain_text("133")


def test_paint_out_a_region_and_upload_a_picture(visit, tmp_path):
    def centre(images):
        return np.array([np.asarray(image.convert("L").resize((32, 32)))[15:17, 15:17].mean() for image in images])

    Image.new("RGB", (40, 40), (77, 77, 77)).save(tmp_path / "grey.png")
    (tmp_path / "broken.png").write_text("no picture")
    page = visit("#/case/0", centre, [Image.new("RGB", (64, 64), "white")] * 2)
    expect(page.locator("#current h1")).to_contain_text("255")
    page.wait_for_function("() => document.querySelector('canvas').width === 640")
    page.locator("canvas").click()
    expect(page.locator("#current h1")).to_contain_text("128")
    page.get_by_text("Paste or upload").click()
    page.get_by_label("Upload an input").set_input_files(tmp_path / "broken.png")
    expect(page.locator("#current .error")).to_contain_text("not a picture")
    page.get_by_label("Upload an input").set_input_files(tmp_path / "grey.png")
    expect(page.locator("#current h1")).to_contain_text("77")


def test_edit_the_passages_of_a_language_model(visit):
    model, record = tiny(), {"question": "who", "passages": ["the cat sat.", "a dog ran."], "answer": "the cat"}
    page = visit("#/case/0", model, [record])
    settled(page)
    page.get_by_label("Passage 2").fill("a bird sang.")
    expect(page.locator("#current")).to_contain_text("bird")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save JSON").click()
    expected = unmask.llm.sources(model, ["the cat sat.", "a bird sang."], "who", "the cat")
    assert json.loads(download.value.path().read_text())["values"] == pytest.approx(expected.values)


@pytest.mark.parametrize("address", ["", "#/case/3"])
def test_nothing_overflows_a_phone(visit, address):
    page = visit(address, MODEL, ROWS, LABELS)
    page.set_viewport_size({"width": 360, "height": 740})
    settled(page, "#current" if address else "#list")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
