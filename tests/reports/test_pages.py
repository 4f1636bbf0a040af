import html
import json
import os
import re
import shutil
import subprocess

import pytest

import scotopic
from scotopic.reports.headline import headline_sentence
from scotopic.tasks.classify.task import ClassifyTask

from helpers import QUICK, arrays

NAMES = ["<b>x</b>", "=1+1", "$\\frac$ </table><script>"]
SECTIONS = ["severity", "trust", "samples", "curves", "weights", "classes", "confusion", "options"]
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)

# Appended to a copy of the report, to tell what the browser made of it.
PROBE = """<script>onload = () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    first: document.body.innerText.trim().split("\\n")[0],
    classes: all("#classes tbody th").map((cell) => cell.innerText),
    scripts: all("script").length,
    picture: all("img").map((image) => [image.naturalWidth, image.naturalHeight]),
    figures: all("svg").map((svg) => svg.getBoundingClientRect().height > 100),
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
};</script>"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data, out = arrays() | {"classes": NAMES}, tmp_path_factory.mktemp("run")
    return scotopic.train(data, out, method="sharpdro", **QUICK)


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def test_the_sections_come_in_order_and_nothing_is_fetched_or_run(run):
    page = page_of(run.folder)
    assert re.findall('<section id="(.*)"', page) == SECTIONS
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert "<script" not in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page


def test_a_report_needs_only_the_results_files(run, tmp_path):
    for name in ("results.json", "history.jsonl", "samples.png"):
        shutil.copy(run.folder / name, tmp_path)
    ClassifyTask().write_report(tmp_path)
    assert page_of(tmp_path) == page_of(run.folder)


def test_sections_that_do_not_apply_are_left_out(tmp_path):
    scotopic.train(arrays(), tmp_path, method="erm", corruption="none", **QUICK | {"epochs": 1})
    sections = re.findall('<section id="(.*)"', page_of(tmp_path))
    assert sections == ["trust", "samples", "curves", "classes", "confusion", "options"]


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome on PATH")
@pytest.mark.parametrize("width", [500, 1200])
def test_in_a_browser(run, tmp_path, width):
    probed = tmp_path / "probed.html"
    probed.write_text(page_of(run.folder) + PROBE, "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", f"--window-size={width},900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it.
    dom = subprocess.run(
        [BROWSER, *flags, probed.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert sorted(seen.pop("classes")) == sorted(NAMES)
    assert seen == {
        "first": headline_sentence(run.results),
        "scripts": 1,
        "picture": [[6 * 12, 3 * 9]],
        "figures": [True] * 3,
        "overflows": False,
    }
