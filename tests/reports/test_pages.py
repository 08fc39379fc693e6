"""The review, index and live pages, driven in one headless Chromium."""

import json
import queue
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import CHROMIUM, chromium
from support.checking import scene, strict_checker
from support.old_scans import released_scan
from support.reviewing import FIRST, SECOND, by_time, write_video
from support.toy_models import toy_frame, toy_segmenter

import endolens
from endolens.reports.decisions import read_decisions
from endolens.reports.review import write_review
from endolens.scanning.results import read_scan

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="install Chromium")
expect.set_options(timeout=30_000)

HOSTILE = "<img src=x onerror=alert(1)>'\"&amp;{{7}}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A page with empty storage, on which an error or a request to another host fails the test."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    faults, tab = [], context.new_page()
    tab.on("pageerror", faults.append)
    tab.on("console", lambda line: line.type == "error" and faults.append(line.text))
    local = re.compile(r"file:|blob:|data:|http://127\.0\.0\.1:")
    tab.on("request", lambda request: local.match(request.url) or faults.append(request.url))
    yield tab
    context.close()
    assert not faults


def visit(page, scan):
    page.goto((scan.folder / "review.html").as_uri())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def reload(page):
    """Chromium stores in the background, and a script can reload faster than any reader."""
    stored = "JSON.stringify(Object.entries(localStorage).sort())"
    with page.context.new_page() as witness:
        witness.goto(page.url)
        witness.wait_for_function(
            f"text => {stored} === text", arg=page.evaluate(stored), polling=20
        )
        page.reload()


def states(page):
    return page.locator(".item .dot").all_text_contents()


def save(page, path, trigger="#save"):
    with page.expect_download() as download:
        page.click(trigger)
    download.value.save_as(path)
    return path


def test_keys_decide_and_a_reload_keeps_it_all(page, colon, tmp_path):
    visit(page, colon)
    press(page, "l")
    page.keyboard.type("adenoma\n")
    press(page, "n")
    page.keyboard.type("a rare harm\n")  # letters that are keys elsewhere
    assert states(page) == ["Undecided · note", "Undecided"]
    press(page, "a", "a", "u", "r", "m")
    page.keyboard.type("0:04.1\n")
    reload(page)
    assert states(page) == ["Marked as missed", "Accepted · note", "Rejected"]
    assert page.text_content("#progress") == "2 of 2 decided"
    first, second, missed = read_decisions(save(page, tmp_path / "d.json")).decisions
    assert (first.verdict, first.label, first.note) == ("accepted", "adenoma", "a rare harm")
    assert (first.frame, first.outline) == (colon.findings[0].best_frame, colon.findings[0].outline)
    assert (second.verdict, second.box_xyxy) == ("rejected", colon.findings[1].box_xyxy)
    assert (missed.verdict, missed.frame, missed.time_s) == ("missed", 36, 4.2)


def test_a_doubted_finding_is_listed_last_and_says_so(page, blue_model, tmp_path):
    Image.fromarray(scene(SECOND, pale=[FIRST])).save(tmp_path / "a.png")
    check = strict_checker(tmp_path / "strict")
    visit(page, endolens.scan(tmp_path / "a.png", tmp_path, model=blue_model, check=check))
    assert ["Doubted" in text for text in page.locator(".item").all_inner_texts()] == [False, True]
    assert re.search(r"agrees.*Outlined by strict", page.inner_text("#opinion"), re.DOTALL)
    press(page, "a")
    assert re.search(r"doubts.*Outlined by blue", page.inner_text("#opinion"), re.DOTALL)
    expect(page.locator("#stage .doubted")).to_be_visible()
    press(page, "a")
    assert page.text_content("#accepted").count("doubted by the second model") == 1


def test_a_released_scan_is_reviewed_with_its_saved_decisions(page, tmp_path):
    scan = read_scan(released_scan(tmp_path))
    (saved,) = scan.folder.glob("*decisions*")
    write_review(scan)
    visit(page, scan)
    page.set_input_files("#file", saved)
    expect(page.locator("#message")).to_contain_text("Loaded 3 decisions")
    assert states(page) == ["Marked as missed", "Accepted · note", "Rejected"]
    assert read_decisions(save(page, tmp_path / "again.json")) == read_decisions(saved)


def test_the_outline_lies_on_the_lesion_and_the_layers_switch(page, colon, tmp_path):
    def shot():
        page.locator("#stage").screenshot(path=tmp_path / "stage.png")
        return np.array(Image.open(tmp_path / "stage.png").convert("RGB")).astype(int)

    def extent(mask):
        return [*np.argwhere(mask).min(0), *np.argwhere(mask).max(0)]

    visit(page, colon)
    outlined = shot()
    press(page, "o")
    plain = shot()
    press(page, "h")
    heated = shot()
    lesion = extent(plain[..., 2] - plain[..., 0] > 90)
    assert extent((outlined != plain).any(2)) == pytest.approx(lesion, abs=16)
    assert extent(abs(heated - plain).max(2) > 50) == pytest.approx(lesion, abs=24)
    press(page, "ArrowRight")
    after = min(
        n.frame for n in colon.findings[0].neighbours if n.frame > colon.findings[0].best_frame
    )
    assert page.get_attribute("#stage .frame", "href") == f"pictures/{after}-small.jpg"
    assert not page.locator("#stage .shape, #stage .heat").count()


def test_order_timeline_and_drawing_a_missed_lesion(page, colon, tmp_path):
    visit(page, colon)
    page.select_option("#order", "time")
    press(page, "k")
    first, second = by_time(colon)
    assert page.text_content("#name") == f"Finding {first.id}"
    width = page.locator("canvas").bounding_box()["width"]
    page.click("canvas", position={"x": width * 40 / 60, "y": 40})
    assert page.text_content("#name") == f"Finding {second.id}"

    picture = page.locator("#stage .frame").bounding_box()
    left, top, right, bottom = second.field_xyxy
    assert (right - left, bottom - top) == pytest.approx((320, 240), abs=8)
    scale = picture["width"] / (right - left)
    loop = [(100, 20), (160, 20), (160, 90), (100, 90), (100, 24)]
    for stroke in (loop, loop[:3:2]):
        for step, (x, y) in enumerate(stroke):
            page.mouse.move(picture["x"] + (x - left) * scale, picture["y"] + (y - top) * scale)
            if not step:
                page.mouse.down()
        page.mouse.up()
    expect(page.locator(".item.missed")).to_have_count(2)
    reload(page)
    *_, traced, boxed = read_decisions(save(page, tmp_path / "d.json")).decisions
    assert (traced.frame, traced.outline, boxed.outline) == (second.best_frame, tuple(loop), ())
    assert traced.box_xyxy == boxed.box_xyxy == (100, 20, 160, 90)
    page.click(".item.missed")
    page.click("#remove")
    page.click("#remove")
    assert states(page) == ["Undecided", "Undecided"]


def test_the_filter_says_what_it_hides(page, blue_model, tmp_path):
    (tmp_path / "in").mkdir()
    for name, boxes in (("a", [FIRST]), ("b", [])):
        Image.fromarray(toy_frame(*boxes)).save(tmp_path / "in" / f"{name}.png")
    visit(page, endolens.scan(tmp_path / "in", tmp_path / "out", model=blue_model, top=2))
    press(page, "j")
    assert "Below the model's threshold" in page.text_content("#where")
    page.fill("#least", "0.5")
    assert (len(states(page)), page.text_content("#filtered")) == (1, "1 hidden")
    assert "a.png" in page.text_content("#where")


def test_decisions_load_into_their_own_scan_and_no_other(page, colon_video, blue_model, tmp_path):
    scan = endolens.scan(colon_video, tmp_path / "out", model=blue_model)
    visit(page, scan)
    press(page, "r")
    saved = save(page, tmp_path / "d.json")
    press(page, "a")
    page.evaluate("localStorage.clear()")
    reload(page)
    press(page, "j", "a")
    page.set_input_files("#file", saved)
    expect(page.locator("#message")).to_contain_text("Loaded 1 decision")
    assert states(page) == ["Rejected", "Accepted"]

    again = endolens.scan(colon_video, tmp_path / "out", model=toy_segmenter(tmp_path / "other"))
    assert again.folder == scan.folder
    reload(page)
    press(page, "a")
    (tmp_path / "junk.json").write_text("[1, 2")
    for path, why in (
        (saved, "another scan of this study"),
        (tmp_path / "junk.json", "not a file of"),
    ):
        page.set_input_files("#file", path)
        expect(page.locator("#message")).to_contain_text(why)
    assert states(page) == ["Accepted", "Undecided"]
    earlier = read_decisions(save(page, tmp_path / "earlier.json", ".earlier a"))
    assert [one.verdict for one in earlier.decisions] == ["rejected", "accepted"]


def test_the_printed_report_has_the_accepted_finding_the_coverage_and_the_limits(page, colon):
    visit(page, colon)
    press(page, "a")
    page.emulate_media(media="print")
    printed = page.inner_text("body")
    assert page.locator("#accepted svg:visible").count() == 1
    assert not page.locator("button:visible").count()
    for words in ("not finished", "1 accepted, 0 rejected, 1 undecided", "Not assessable\n5"):
        assert words in printed
    assert "Finds what is blue." in printed
    assert "Misses what is red." in printed
    assert printed.count("not a medical device") == 1
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1


def test_hostile_names_stay_text_and_an_unread_study_is_not_clean(page, tmp_path):
    label = "</script><!--<b>"
    model = toy_segmenter(
        tmp_path / "m", name=HOSTILE, classes=("normal", label), limits=(HOSTILE,)
    )
    study = tmp_path / f"{HOSTILE} #%"
    study.mkdir()
    Image.fromarray(toy_frame(FIRST)).save(study / f"{HOSTILE}.png")
    (study / "broken.png").write_bytes(b"no picture")
    dark = write_video(tmp_path / "dark.mp4", [np.zeros((64, 64, 3), np.uint8)] * 3)
    (tmp_path / "failed.mp4").write_bytes(b"no video")
    clean = write_video(tmp_path / "clean.mp4", [toy_frame()] * 3)
    endolens.scan_many([study, dark, tmp_path / "failed.mp4"], tmp_path / "out", model=model)
    shutil.copytree(tmp_path / "out" / "dark", tmp_path / "out" / "damaged")
    (tmp_path / "out" / "damaged" / "findings.json").write_text("{")
    endolens.scan(clean, tmp_path / "out", model=model, synthetic=True)

    page.goto((tmp_path / "out" / "index.html").as_uri())
    assert page.locator("tbody tr").evaluate_all("rows => rows.map(row => row.className)") == [
        *["incomplete"] * 4,
        "",
    ]
    assert page.locator("td.number").all_text_contents() == ["1", *["unknown"] * 3, "0"]
    page.get_by_role("link", name=study.name).click()
    page.wait_for_url("**/review.html")  # keys do nothing until the page has loaded
    press(page, "n")
    page.keyboard.insert_text(HOSTILE)
    press(page, "Escape", "a")
    assert (page.text_content("h1"), page.text_content(".item b")) == (study.name, label)
    assert page.text_content("#accepted").count(HOSTILE) == 2
    assert not page.locator("img[src=x]").count()
    assert "1 of 2 frames were not read" in page.inner_text("#notices")

    for name, words in (
        ("dark", "another look"),
        ("failed", "another look"),
        ("clean", "synthetic"),
    ):
        page.goto((tmp_path / "out" / name / "review.html").as_uri())
        assert words in page.inner_text("body")
        assert ("flagged nothing" in page.inner_text("body")) == (name == "clean")


def test_no_identifier_from_tags_folders_or_the_border_reaches_the_page(colon, colon_video):
    assert b"PATIENT-TAG" in colon_video.read_bytes()
    for path in (colon.folder / "review.html", colon.folder.parent / "index.html"):
        assert "PATIENT" not in path.read_text(encoding="utf-8")
    for path in (colon.folder / "pictures").iterdir():
        if "heat" not in path.name:  # the border's marks are the only white
            assert np.array(Image.open(path)).min(2).max() < 200


def test_the_live_page_outlines_alerts_and_stops(page, blue_model, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [toy_frame(FIRST)] * 600)
    urls = queue.Queue()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(endolens.live, clip, tmp_path, model=blue_model, ready=urls.put)
        page.goto(urls.get(timeout=30))
        expect(page.locator("main")).to_have_class("alert")
        row = page.evaluate("[...pen.getImageData(0, 70, 320, 1).data]")
        page.click("#stop")
        expect(page.locator("#notice")).to_contain_text("The scan has ended. Incomplete")
    red, green = np.reshape(row, (-1, 4)).T[:2]
    edges = np.flatnonzero((green > 220) & (red < 120))
    assert (edges.min(), edges.max()) == pytest.approx((FIRST[0], FIRST[2]), abs=5)
    assert json.loads((run.result().folder / "findings.json").read_bytes())["findings"]
