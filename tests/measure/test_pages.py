"""The HTML reports, in headless Chromium. Set $CHROMIUM if it is not on the path."""

import json
import os
import re
import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

from tests.command import BRIEFLY, CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, sprat
from tests.measure.test_lost_accuracy import linear_pair

HOSTILE = "</script><b>"
RANGE = (CLI_DATA / "tagger.pte", "--shape", "1x3..9", "--shape", "1x3..9", *BRIEFLY)
PAGES = {
    "inspect": ("inspect", EXAMPLE_INT8),
    "npu": ("inspect", CLI_DATA / "add_int8_io_ethos_u55.pte"),
    "bench": ("bench", EXAMPLES, *BRIEFLY),
    "profile": ("profile", EXAMPLE_INT8, *BRIEFLY),
    "bench_range": ("bench", *RANGE),
    "profile_range": ("profile", *RANGE),
    "compare_range": ("compare", RANGE[0], *RANGE),
    "compare": ("compare", EXAMPLE_FP32, EXAMPLE_INT8, "-i", EXAMPLES / "images", *BRIEFLY),
}
# The lowest WCAG contrast between any text and the nearest background behind it.
LOWEST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("main :not(title)")].filter((e) => e.firstChild?.data);
  return Math.min(...texts.map((element) => {
    const style = getComputedStyle(element);
    const ratio = light(element instanceof SVGElement ? style.fill : style.color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a command's page, after `edit` has changed its data. It must log nothing and ask for nothing."""
    page, noise = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: noise.append(error.message))
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or noise.append(request.url))

    def open_page(*arguments, edit=None):
        path = tmp_path / "page.html"
        sprat(*arguments, "--html", path)
        if edit:
            before, text, after = re.split(r'(?s)(?<=id="report">)(.*?)(?=</script>)', path.read_text())
            data = json.loads(text)
            edit(data)
            path.write_text(before + json.dumps(data).replace("<", "\\u003c") + after)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert noise == []


@pytest.mark.parametrize("name", PAGES)
def test_pages_read_well_in_light_and_dark(visit, name):
    page = visit(*PAGES[name])
    assert page.locator("h1").inner_text()
    assert not re.search(r"undefined|NaN|null|\[object", page.locator("main").inner_html())
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_lost_accuracy_is_the_headline(visit, tmp_path):
    page = visit(*linear_pair(tmp_path, 0.4)[0])
    assert "Accuracy is lost" in page.locator("h1.bad").inner_text()
    assert "sprat quantize" in page.locator(".card").first.inner_text()
    assert page.locator(".good").count() == 0


def test_no_verdict_is_said(visit):
    page = visit("compare", EXAMPLE_FP32, EXAMPLE_INT8, "--runs", 1, "--threads", 1)
    assert page.locator("h1").inner_text() == "No verdict on speed"


def test_a_name_in_the_model_stays_text(visit):
    page = visit("inspect", CLI_DATA / "echo.pte", "--method", HOSTILE)
    assert f"method {HOSTILE}" in page.locator("header").inner_text()


@pytest.mark.parametrize("name", ["inspect", "profile", "compare"])
def test_a_layers_name_stays_text(visit, name):
    """A .pte cannot name its layers, so the names are put into the page's data."""

    def rename(data):
        if isinstance(data, dict) and "name" in data:
            data["name"] = HOSTILE
        for child in data.values() if isinstance(data, dict) else data if isinstance(data, list) else []:
            rename(child)

    bold = visit(*PAGES[name]).locator("b").count()
    page = visit(*PAGES[name], edit=rename)
    assert page.locator("main").text_content().count(HOSTILE) > 20
    assert page.locator("b").count() <= bold + 1  # A finding, whose "Fix" is bold, may come or go.


def test_the_graph_shows_the_inside_of_the_delegate(visit):
    page = visit(*PAGES["inspect"])
    assert page.locator(".block").count() > 1
    for tab in ("As planned", "As imported"):
        page.get_by_role("button", name=tab).click()
        assert page.locator(".node .title", has_text="conv").count() == 52
        page.get_by_role("searchbox").fill("linear int8")
        details = page.locator(".details").inner_text()
        assert all(words in details for words in ("4\u00d71280", "zero point", "4 scales"))
    assert page.locator(".node:not(.dimmed)").count() == int(page.locator(".tally").inner_text().split()[-1])


def test_a_graph_of_2000_nodes_can_be_searched_and_nothing_overlaps(visit):
    def enlarge(data):
        first = data["plan"]["imported"]["nodes"][0]
        nodes = [first]
        for i in range(1, 2000):
            inputs = [[i - 1], [max(i - 2, 0)], [i - 1, max(i - 2, 0), max(i - 40, 0)]][i % 3]
            nodes.append(first | {"name": f"layer{i}.", "op": "add", "inputs": inputs, "role": "real"})
        nodes[1500]["role"] = "island"
        data["plan"]["imported"] = {"nodes": nodes, "outputs": [1999]}

    page = visit(*PAGES["inspect"], edit=enlarge)
    page.get_by_role("button", name="As imported").click()
    boxes = page.evaluate(
        "[...document.querySelectorAll('.node')].map((node) => node.getBoundingClientRect().toJSON())"
    )
    boxes.sort(key=lambda box: (box["top"], box["left"]))
    assert len(boxes) == 2000
    assert all(a["bottom"] < b["top"] or a["right"] < b["left"] for a, b in pairwise(boxes))

    page.get_by_role("searchbox").fill("island")
    assert page.locator(".details h2").inner_text() == "layer1500."
    found, canvas = page.locator(".node.selected").bounding_box(), page.locator(".canvas").bounding_box()
    assert canvas["y"] < found["y"] < canvas["y"] + canvas["height"]
