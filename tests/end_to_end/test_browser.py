"""A learner's first hour, in real JupyterLab. With COURSE_SCREENSHOTS=folder, it also takes pictures."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jupyter import once_listening

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.slow
expect = playwright.expect
expect.set_options(timeout=120_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
}
ANSWER = """def softmax(x, dim=-1):
    weights = (x - {}).exp()
    return weights / weights.sum(dim, keepdim=True)"""


@pytest.fixture
def open_notebook(learner, tmp_path):
    """Runs `course start`, and gives a function that opens one of its notebooks in Chromium."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    for plugin, values in SETTINGS.items():
        file = tmp_path / "SETTINGS" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    env = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("RUNTIME", "CONFIG", "DATA")}
    env |= {f"JUPYTERLAB_{kind}_DIR": str(tmp_path / kind) for kind in ("SETTINGS", "WORKSPACES")}
    command = [sys.executable, "-m", "helpers", "start", "--port", "0", "--no-browser"]
    command += ["--LabApp.extension_manager=readonly"]
    server = subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL)
    try:
        info = once_listening(server, tmp_path / "RUNTIME")
        with playwright.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)

            def open_notebook(path):
                page = browser.new_page(viewport={"width": 1150, "height": 1000})
                page.set_default_timeout(120_000)
                page.goto(
                    f"{info['url']}lab/workspaces/w{len(browser.contexts)}/tree/{path}?token={info['token']}"
                )
                expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
                return page

            yield open_notebook
    finally:
        server.terminate()
        server.wait()


def cell(page, text):
    """The first code cell with this in its source, by its place, so that it may be edited."""
    cells = page.locator(".jp-CodeCell")
    expect(cells.locator(".cm-content", has_text=text).first).to_be_attached()
    # The cell for Colab is folded, and so has no editor.
    sources = cells.evaluate_all("all => all.map(c => c.querySelector('.cm-content')?.textContent ?? '')")
    return cells.nth(next(number for number, source in enumerate(sources) if text in source))


def run(cell, source=None):
    cell.locator(".cm-content").click()
    if source:
        cell.page.keyboard.press("ControlOrMeta+a")
        cell.page.keyboard.insert_text(source)
    cell.page.keyboard.press("Control+Enter")
    return cell.locator(".jp-OutputArea")


def photograph(part, name):
    if folder := os.environ.get("COURSE_SCREENSHOTS"):
        for theme in ("dark", "light"):
            part.page.emulate_media(color_scheme=theme)
            expect(part.page.locator("body")).to_have_attribute(
                "data-jp-theme-light", str(theme == "light").lower()
            )
            expect(part.page.locator("#jupyterlab-splash")).to_have_count(0)
            part.scroll_into_view_if_needed()
            part.page.screenshot(path=Path(folder) / f"{name}_{theme}.png")


def test_a_wrong_answer_a_hint_the_fix_and_an_explorer(open_notebook):
    lab = open_notebook("labs/09_losses.ipynb")
    setup, answer, check, spare = (
        cell(lab, text) for text in ("import torch", "def softmax", "check(softmax)", "check(mean_divisors)")
    )
    photograph(check, "untrusted_lab")
    run(setup)
    run(answer, ANSWER.format("x.max()"))
    expect(run(check)).to_contain_text("one maximum")
    photograph(check, "failed_check")
    expect(run(spare, "hint(softmax)")).to_contain_text("Hint 1 of 3")
    expect(run(spare, "progress()")).to_contain_text("0 of ")
    run(answer, ANSWER.format("x.amax(dim, keepdim=True)"))
    expect(run(check)).to_contain_text("softmax: passed")
    expect(run(spare)).to_contain_text("1 of ")
    photograph(spare, "progress")

    lesson = open_notebook("notebooks/01_storage_and_strides.ipynb")
    explorer = cell(lesson, "explore_strides()")
    expect(explorer.locator(".jp-RenderedImage img")).to_be_attached()
    photograph(explorer, "untrusted_lesson")
    run(cell(lesson, "import torch"))
    picture = run(explorer).locator("img.widget-image")
    before = picture.screenshot()
    source = picture.get_attribute("src")
    explorer.locator(".noUi-handle").first.press("ArrowLeft")
    expect(picture).not_to_have_attribute("src", source)
    assert picture.screenshot() != before
    photograph(explorer, "explorer")
