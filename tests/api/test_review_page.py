"""Tests that label frames in the review page, in a real browser."""

import csv
import io
import os
import shutil
from pathlib import Path

import pytest

import scotopic

from helpers import CLASSES, QUICK, UNTRIED, pictures, write_folders, write_manifest

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright, of the dev extra")
expect = playwright.expect

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome on PATH")

ODD_NAMES = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\"><!--",
    '=SUM(1,"2")',
    "'+a",
    "-1.5",
    "../../outside",
    "__proto__",
    "Füchse {{ 1 }}",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Open a review's page. The test fails if it raises an error or loads anything else."""
    contexts, problems = [], []

    def note_request(request):
        if not request.url.startswith(("data:", "blob:")) and request.resource_type != "document":
            problems.append(request.url)

    def open_page(folder, before="", **options):
        contexts.append(browser.new_context(offline=True, **options))
        contexts[-1].on("request", note_request)
        contexts[-1].on("weberror", lambda error: problems.append(error.error))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.add_init_script(before)
        if options.get("java_script_enabled", True):
            visit(page, folder)
        else:
            page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def review(calibrated, tmp_path):
    """Review some photos and twelve dark frames, whose folders give their true classes."""
    photos = write_folders(tmp_path / "photos", *pictures(10, (16, 16), seed=4))
    images, labels = pictures(4, (16, 16), seed=5)
    night = write_folders(tmp_path / "night", images // 8, labels)

    def review(name="review", data=photos, **options):
        scotopic.review(calibrated, data, tmp_path / name, unlabelled=night, **options)
        return tmp_path / name

    return review


def visit(page, folder):
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("#labeller")).to_be_visible()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save(page, path):
    with page.expect_download() as download:
        press(page, "Control+s")
    assert download.value.suggested_filename == "review.csv"
    download.value.save_as(path)
    return rows_in(path)


def rows_in(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode(), newline="")))


def class_names(page):
    return page.locator("#classes span").all_text_contents()


def test_label_ten_frames_reload_save_and_train(review, open_page, tmp_path):
    folder, chosen = review(), {}
    before, page = rows_in(table := folder / "review.csv"), open_page(folder)
    for _ in range(10):
        name = page.inner_text("#frame-name")
        chosen[f"../night/{name}"] = label = name.split("/")[0]
        press(page, str(class_names(page).index(label) + 1))
    page.reload()
    expect(page.locator("#done")).to_have_text("10 of 12 done")
    expect(page.locator("#position")).to_have_text("Frame 11 of 12")
    expected = [row | {"label": chosen.get(row["path"], row["label"])} for row in before]
    assert save(page, table) == expected

    run = scotopic.train(table, tmp_path / "run", **QUICK | UNTRIED | {"epochs": 1})
    used = {"/".join(Path(row["path"]).parts[-3:]) for row in rows_in(run.folder / "splits.csv")}
    assert {f"../{path}" for path in used if path.startswith("night")} == set(chosen)
    assert run.results["data"]["classes"] == list(CLASSES)


def test_keys_move_undo_clear_and_switch_the_brightness(review, open_page):
    page = open_page(review())
    label, picture = page.locator("#frame-label"), page.locator("#picture")
    brightened = picture.get_attribute("src")
    press(page, "Space")
    assert picture.get_attribute("src") == page.get_attribute("#to-label img", "src") != brightened
    press(page, "1", "ArrowLeft", "2", "Backspace")
    expect(label).to_have_text(f"Your label: {CLASSES[0]}")
    press(page, "Delete")
    expect(label).to_have_text("No label")
    press(page, "Control+z", "ArrowRight", "Enter", "ArrowLeft")
    expect(page.locator("#accept")).to_contain_text(label.locator("strong").inner_text())
    press(page, "x", "Backspace", "Backspace", "Escape")  # Erasing a search undoes no label.
    page.keyboard.down("3")
    page.keyboard.down("3")  # Held down, it labels only one frame.
    expect(page.locator("#position")).to_have_text("Frame 3 of 12")
    expect(page.locator("#done")).to_have_text("2 of 12 done")


def test_odd_and_many_names_stay_text(review, open_page, tmp_path):
    names = [*ODD_NAMES, *(f"bird {letter}" for letter in "abcd")]
    images, labels = pictures(4, (16, 16), seed=4)
    data = write_manifest(tmp_path / "data", images, labels)
    with data.open("w", newline="", encoding="utf-8") as file:
        rows = [
            [f"files/{n:03}.png", name.replace("'+", "''+"), "@a\nb"]
            for n, name in enumerate(names)
        ]
        csv.writer(file).writerows([["path", "label", "=note"], *rows])
    file_name = "=1+1 & x.png" if os.name == "nt" else '=1+1 <img src=x>, "y".png'
    (tmp_path / "night/top/008.png").rename(tmp_path / "night/top" / file_name)
    folder = review(data=data)
    page, table = open_page(folder), folder / "review.csv"
    assert class_names(page) == [*CLASSES, *sorted(names)]
    expect(page.locator("#to-label")).to_contain_text(file_name)
    save(page, tmp_path / "unchanged.csv")
    assert (tmp_path / "unchanged.csv").read_bytes() == table.read_bytes()

    for name in [*ODD_NAMES, "@new"]:
        press(page, "/")
        page.keyboard.insert_text(name)
        press(page, "Enter")
    press(page, *"bird", "ArrowDown", "Enter")
    assert page.title() == "scotopic: review"
    assert page.locator("#panel img, #panel script, figcaption img, .your-label *").count() == 0
    guarded = [*ODD_NAMES[:2], '\'=SUM(1,"2")', "''+a", *ODD_NAMES[4:], "'@new", "bird b"]
    assert [row["label"] for row in save(page, table)[:10]] == guarded
    review(data=data, overwrite=True)
    assert [row["label"] for row in rows_in(table)[:10]] == guarded


def test_labels_outlive_overwrite_and_stay_in_their_own_review(review, open_page, tmp_path):
    folder = review()
    page, table = open_page(folder), folder / "review.csv"
    press(page, "1", "1", "1")
    paths = [row["path"] for row in save(page, table)[:4]]
    press(page, "ArrowLeft", "2", "3")  # A correction and a new label, neither of them saved.
    edited = table.read_text("utf-8").replace(f"{paths[0]},{CLASSES[0]}", f"{paths[0]},owl")
    table.write_text(edited, "utf-8")
    visit(page, review("other"))
    expect(page.locator("#done")).to_have_text("0 of 12 done")
    visit(page, review(overwrite=True, count=1))
    saved_labels = {row["path"]: row["label"] for row in save(page, tmp_path / "saved.csv")}
    assert [saved_labels[path] for path in paths] == ["owl", *CLASSES]
    shutil.rmtree(folder)
    visit(page, review())
    expect(page.locator("#done")).to_have_text("0 of 12 done")


def test_boxes_of_one_file_are_labelled_apart_and_digits_name_classes(
    calibrated, open_page, tmp_path
):
    write_manifest(tmp_path, *pictures(4, (16, 32), seed=4))
    rows = [f"files/{n:03}.png,{n // 4},0,0,16,16" for n in range(12)]
    write_folders(tmp_path, *pictures(1, (16, 32), seed=5))
    rows += [f"top/002.png,,{left},0,{left + 16},16" for left in (0, 16)]
    (data := tmp_path / "boxes.csv").write_text(
        "\n".join(["path,label,xmin,ymin,xmax,ymax", *rows])
    )
    scotopic.review(calibrated, data, tmp_path / "review")
    page = open_page(tmp_path / "review")
    press(page, "0", "2")
    saved = save(page, tmp_path / "saved.csv")[:2]
    assert [row["path"] for row in saved] == ["../top/002.png"] * 2
    assert [row["label"] for row in saved] == ["0", "2"]


def test_touch_on_a_phone_that_blocks_storage(review, open_page, tmp_path):
    blocked = "Object.defineProperty(window, 'localStorage', { get() { throw new Error() } })"
    phone = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
    page = open_page(review(), blocked, **phone)
    expect(page.locator("#no-storage")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#to-label figure").nth(4).tap()
    page.locator("#classes button").nth(2).tap()
    expect(page.locator("#picture")).to_be_in_viewport(ratio=1)
    assert [row["label"] for row in save(page, tmp_path / "saved.csv")[3:6]] == ["", CLASSES[2], ""]


def test_the_page_is_readable_without_scripts(review, open_page):
    page = open_page(review(), java_script_enabled=False)
    expect(page.locator("#labeller")).to_be_hidden()
    expect(page.locator("#no-labeller")).to_be_visible()
    expect(page.get_by_alt_text("The same, brightened").nth(11)).to_be_visible()
