"""The HTML page, in headless Chromium."""

import json
import os
import shutil

import pytest
from harness import MIB, PROGRAM, TESTS, TORCHES, bytes_of, line_of, python_of, read_report, run
from viewers import FORMULA, JOBS, MARKUP, SPELLED_ESCAPES, Recordings, chromium, export, sums_by

ENTER, ESCAPE, END, HOME, DOWN = "\ue007", "\ue00c", "\ue010", "\ue011", "\ue015"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path):
        self.driver.get(path.as_uri())
        self.find("body[data-ready-at]")
        return self

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).get_attribute("textContent")

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def bytes_in(self, selector):
        return self.each(selector, "Number(e.dataset.bytes)")

    def press(self, *keys):
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def requests(self):
        events = [
            json.loads(row["message"])["message"] for row in self.driver.get_log("performance")
        ]
        sent = [one["params"] for one in events if one["method"] == "Network.requestWillBeSent"]
        return [one["request"]["url"] for one in sent if one["documentURL"].startswith("file:")]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return Recordings(tmp_path_factory)


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield Page(driver)


@pytest.fixture
def show(browser, tmp_path):
    """Every page must open with nothing on the console, and ask for nothing but itself."""
    path = tmp_path / "oom.html"
    yield lambda recording, *options: browser.open(export(recording, path, *options))
    assert browser.driver.get_log("browser") == []
    assert {url for url in browser.requests() if url != "data:,"} == {path.as_uri()}


def check_totals(page, moment):
    parts = dict(page.each("#card-legend li", "[e.dataset.part, Number(e.dataset.bytes)]"))
    tensors = [group for group in moment["allocations"] if group["kind"] == "tensor"]
    rows = {
        k: v for k, v in moment["ledger"].items() if v and k not in ("capacity", "limit", "tensors")
    }
    assert parts == {**sums_by(tensors, lambda group: group["role"]), **rows}
    assert sum(parts.values()) == moment["ledger"]["capacity"]
    assert page.bytes_in("#matches") == page.bytes_in("#icicle button")[:1] == [bytes_of(moment)]


@pytest.mark.parametrize("name", ["transformer", "fits", "expandable", "tensorflow"])
def test_its_totals_are_the_jsons(show, recordings, name):
    page, moment = show(recordings[name]), recordings.moment(name)
    check_totals(page, moment)
    for cause in moment["causes"][:1]:
        assert cause["finding"] in page.text("#diagnosis") and cause["advice"] in page.text(
            "#diagnosis"
        )
    assert page.find("#simulated").is_displayed()
    # Only PyTorch's usual blocks have bounds that were seen.
    assert ("not the pool's own bounds" in page.text("#pool-hint")) == (
        name in ("expandable", "tensorflow")
    )


def test_the_icicle_zooms_by_mouse_and_keyboard(show, recordings):
    page, moment = show(recordings["transformer"]), recordings.moment("transformer")
    block = sum(
        g["bytes"] for g in moment["allocations"] if f"{g['layer']}.".startswith("blocks.2.")
    )
    page.find("#icicle [title^='Transformer \u203a blocks \u203a 2:']").click()
    assert page.each("#trail button", "e.textContent") == [
        "Everything",
        "Transformer",
        "blocks",
        "2",
    ]
    assert page.bytes_in("#matches") == [block]
    assert page.find("#icicle button").size["width"] == page.find("#icicle").size["width"]
    page.press(DOWN, ENTER)
    assert page.each("#trail button", "e.textContent")[-1] == "mlp"
    page.press(*[ESCAPE] * 4)
    assert page.bytes_in("#matches") == [bytes_of(moment)]

    page.find("#by-stacks").click()
    line = line_of(JOBS, "mlp")
    made = [
        g
        for g in moment["allocations"]
        if any((f["file"], f["line"]) == (str(JOBS), line) for f in g["stack"])
    ]
    assert page.bytes_in(f"#icicle [data-name='viewing.py:{line} forward']") == [
        sum(g["bytes"] for g in made)
    ]


def test_the_table_searches_sorts_and_opens_to_the_source(show, recordings):
    page, moment = show(recordings["transformer"]), recordings.moment("transformer")
    page.find("#search").send_keys("GELU [8, 512, 1024]")
    assert page.bytes_in("#matches") == [bytes_of(moment, op="gelu", shape=[8, 512, 1024])] != [0]
    page.find("#rows button").send_keys(ENTER)
    assert page.text("#rows .source") == "return x + self.mlp(x)  # @mlp"
    page.find("#search").send_keys("\b" * 30)
    page.find("#titles button").send_keys(ENTER)
    smallest = sorted(group["bytes"] for group in moment["allocations"])
    assert page.bytes_in("#rows tr") == smallest[:20]
    page.find("#more").click()
    assert page.bytes_in("#rows tr") == smallest[:60]


def test_a_leak_is_a_rising_line(show, recordings):
    page = show(recordings["leak"])
    heights = [
        float(point.split(",")[1]) for point in page.find(".floor").get_attribute("d").split("L")
    ]
    del heights[:2]  # the optimizer's state is made in the first steps
    assert heights == sorted(heights, reverse=True) and heights[0] - heights[-1] > 100
    assert page.text(".oom") == "out of memory" and page.text(".peak").startswith("peak")
    assert page.text("#holders .source").endswith("@leak")
    page.find("#timeline").send_keys(END)
    assert page.text("#timeline-reading").startswith(f"Step {recordings.moment('leak')['step']},")
    page.find("#timeline").send_keys(HOME)
    assert page.find("#timeline").get_attribute("aria-valuenow") == "0"


def test_the_holes_are_pytorchs(show, recordings):
    page, segments = show(recordings["fragmented"]), recordings.facts("fragmented")["segments"]
    holes = [b["size"] for s in segments for b in s["blocks"] if b["state"] == "inactive"]
    assert page.bytes_in("#pool") == [sum(segment["total_size"] for segment in segments)]
    assert int(page.find("#pool").get_attribute("data-holes")) == sum(holes)
    assert f"largest is {max(holes) / MIB:.1f} MiB" in page.text("#pool-summary")


def test_ranks_stand_side_by_side(show, recordings):
    page = show(recordings["ranks"])
    ranks = {one["rank"]: one for one in read_report(recordings["ranks"])["processes"]}
    assert page.bytes_in(".rank") == [
        bytes_of((ranks[n]["ooms"] or ranks[n]["peaks"])[-1]) for n in range(8)
    ]
    assert page.each(".rank.failed", "e.dataset.rank") == ["5"]
    check_totals(page, ranks[5]["ooms"][-1])
    page.find("[data-rank='2'] button").click()
    page.find("#moment option").click()
    assert page.text("h1").startswith("Rank 2")
    check_totals(page, ranks[2]["peaks"][0])


def test_names_stay_text(show, recordings):
    page = show(recordings["odd_names"])
    assert {MARKUP, FORMULA, SPELLED_ESCAPES, "層"} <= set(page.each("#rows td", "e.textContent"))
    assert MARKUP.split("/")[0] in page.each("#icicle button", "e.dataset.name")
    assert page.each("img", "1") == []


def test_a_hundred_thousand_tensors(show, recordings, tmp_path):
    page = show(recordings["many"])
    assert (tmp_path / "oom.html").stat().st_size < 5e6
    assert page.find("#matches").get_attribute("data-count") == "100000"
    page.find("#search").send_keys("[10,10,10,10,10]")
    assert page.bytes_in("#rows tr") == [-(-(10**5) // 512) * 512]


def test_a_job_with_no_framework_in_both_themes(show, tmp_path):
    job = run(tmp_path / "job", [PROGRAM, "fail"])
    page = show(job.folder)
    check_totals(page, job.oom)
    colours = []
    for _ in range(2):
        page.find("#theme").send_keys(ENTER)
        colours += page.each("body", "getComputedStyle(e).backgroundColor")
    assert colours[0] != colours[1]


def test_a_recording_with_no_history(show):
    fixture = TESTS / "fixtures/gan-format-1.rec"
    check_totals(show(fixture), read_report(fixture)["processes"][0]["ooms"][0])


@pytest.mark.long
def test_a_file_that_was_edited_since_is_not_quoted(show, tmp_path):
    script = shutil.copy(JOBS, tmp_path)
    run(tmp_path, [python_of(TORCHES[0]), script, "retried"])
    assert "torch.empty(size" in show(tmp_path / "retried").text("#request")
    os.utime(script)
    request = show(tmp_path / "retried").text("#request")
    assert "torch.empty(size" not in request and "newer than the job" in request
