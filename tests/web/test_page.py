"""The page, in Chromium at a phone's size and a laptop's. $SPRAT_SCREENSHOTS names a folder for pictures."""

import io
import os

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.command import CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, ROOT
from tests.measure.test_pages import LOWEST_CONTRAST
from tools.web.serve import make_server

PAGE = ROOT / "build" / "page"
SCREENS = {
    "phone": {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True},
    "laptop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
}
MARKUP = "<img >"
expect.set_options(timeout=120_000)


@pytest.fixture
def visit(browser, serve):
    """Opens the page, which must log nothing, and only ever fetch its own files."""
    noise, contexts = [], []

    def open_page(screen, isolated=True):
        address = serve(PAGE, isolated)
        contexts.append(browser.new_context(**SCREENS[screen]))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: noise.append(error.message))
        page.on("console", lambda message: noise.append(message.text))

        def check(request):
            path = request.url.removeprefix(address)
            if request.method != "GET" or not (path.startswith("blob:") or (PAGE / path).exists()):
                noise.append(request.url)

        page.on("request", check)
        page.goto(address)
        expect(page.locator("#chosen li")).to_have_count(3)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert noise == []


def choose(page, *files):
    """Each is a path, or a name and its content."""
    pairs = [file if isinstance(file, tuple) else (file.name, file.read_bytes()) for file in files]
    page.set_input_files("#files", [{"name": name, "mimeType": "", "buffer": data} for name, data in pairs])


def check_report(page, tool, picture):
    expect(page.locator("#result .brand")).to_have_text(f"sprat {tool}")
    expect(page.locator("progress")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    if folder := os.environ.get("SPRAT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{picture}_{tool}.png", full_page=True)


@pytest.mark.parametrize("screen", SCREENS)
def test_it_starts_with_the_demo_and_has_all_three_reports(visit, screen):
    # The phone is as on the local network, where plain HTTP rules out threads.
    page = visit(screen, isolated=screen == "laptop")
    expect(page.get_by_text("A browser's times are not an app's")).to_be_in_viewport()
    expect(page.locator("progress[value]")).to_be_visible()
    expect(page.locator("#limits")).to_be_visible(visible=screen == "phone")
    check_report(page, "compare", screen)
    expect(page.get_by_text("Accuracy on 8 samples")).to_be_visible()
    for tool in ("profile", "inspect"):
        page.get_by_role("button", name=tool).last.click()
        check_report(page, tool, screen)
        expect(page.locator("#result h1")).to_contain_text(EXAMPLE_INT8.name)
    with page.expect_download() as saved:
        page.click("#save")
    assert "inspectView" in saved.value.path().read_text()


def test_a_bad_file_gets_its_message_and_names_stay_text(visit):
    page = visit("phone")
    choose(page, (f"{MARKUP}.pte", EXAMPLE_INT8.read_bytes()[:99999]))
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}.pte")
    expect(page.get_by_role("alert")).to_contain_text("cut off")

    model = (ROOT / "tests/onnx/data/encoder.onnx").read_bytes()
    choose(page, ("encoder.onnx", model.replace(b"tokens", MARKUP.encode())))
    expect(page.locator("#result")).to_contain_text(MARKUP)
    expect(page.get_by_role("alert")).to_be_hidden()
    assert page.locator("img").count() == 0

    choose(page, EXAMPLE_FP32, EXAMPLE_INT8, ("broken.jpg", b"\xff\xd8\xff\xe0 and no more"))
    expect(page.get_by_role("alert")).to_contain_text("broken.jpg")
    choose(page, EXAMPLE_FP32, EXAMPLE_INT8, CLI_DATA / "echo.pte")
    expect(page.get_by_role("alert")).to_contain_text("one model or two")
    page.get_by_role("button", name="Remove").last.click()
    page.get_by_role("button", name="Inspect").first.click()
    check_report(page, "inspect", "recovered")


def test_a_job_can_be_stopped_and_dropped_photos_run_on_threads(visit):
    page = visit("laptop")
    page.click("#stop")
    expect(page.locator("progress")).to_be_hidden()
    page.get_by_text("Options").click()
    page.select_option("#threads", str(threads := min(2, page.evaluate("navigator.hardwareConcurrency"))))
    webp = io.BytesIO()
    Image.open(EXAMPLES / "images" / "star1.png").save(webp, "WEBP")
    drop = """(bytes) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "a star.webp", {type: "image/webp"}));
      document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(drop, list(webp.getvalue()))
    check_report(page, "compare", "threads")
    expect(page.locator("#result header")).to_contain_text(f"{threads} thread")
    expect(page.get_by_text("Accuracy on 1 sample")).to_be_visible()


@pytest.mark.parametrize(("lan", "host"), [(False, "127.0.0.1"), (True, "0.0.0.0")])
def test_the_server_listens_on_loopback_unless_asked(lan, host):
    with make_server(PAGE, 0, lan) as server:
        assert server.socket.getsockname()[0] == host
