"""A learner's first two sittings, in real JupyterLab, in a window 900 px wide."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers.workspace.home import FILE as HOME
from tests.end_to_end.chromium import expect
from tests.jupyter import once_listening

pytestmark = pytest.mark.slow
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
}
EXPLORERS = [
    f"explore_{name}()" for name in ("strides", "broadcasting", "floats", "optimizers", "training_cost")
]
ANSWER = """def softmax(x, dim=-1):
    weights = (x - {}).exp()
    return weights / weights.sum(dim, keepdim=True)"""


@pytest.fixture
def started(learner, tmp_path, browser):
    """A `with` block of `course start`, which gives a function that opens a notebook, or the first page."""
    for plugin, values in SETTINGS.items():
        file = tmp_path / "SETTINGS" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    env = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("RUNTIME", "CONFIG", "DATA")}
    env |= {f"JUPYTERLAB_{kind}_DIR": str(tmp_path / kind) for kind in ("SETTINGS", "WORKSPACES")}
    command = [sys.executable, "-m", "helpers", "start", "--port", "0", "--no-browser"]
    command += ["--LabApp.extension_manager=readonly"]

    @contextmanager
    def start():
        server = subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL)
        context = browser.new_context(viewport={"width": 900, "height": 900})
        context.set_default_timeout(120_000)
        try:
            info = once_listening(server, tmp_path / "RUNTIME")

            def visit():
                page = context.new_page()
                page.goto(f"{info['url']}?token={info['token']}")
                return page

            yield visit
        finally:
            context.close()
            server.terminate()
            server.wait()

    return start


def in_front(page, filename):
    tab = page.locator("#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current", has_text=filename)
    expect(tab).to_be_visible()  # While JupyterLab restores its tabs, each is in front for a moment.
    document = page.locator(f"[id='{tab.get_attribute('data-id')}']")
    if filename.endswith(".ipynb"):
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    return document.locator(".jp-Notebook, .jp-MarkdownViewer")


def follow(link, filename):
    link.click()
    return in_front(link.page, filename)


def go_home(page):
    return follow(page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text=HOME), HOME)


def assert_fits(part):
    """Nothing in it scrolls sideways, or is cut off at the side."""
    too_wide = """root => [root, ...root.querySelectorAll('*')]
        .filter(e => e.clientWidth > 99 && e.scrollWidth > e.clientWidth + 2)
        .filter(e => getComputedStyle(e).overflowX != 'visible').map(e => e.className)"""
    assert part.evaluate(too_wide) == []


def cell(notebook, text):
    """The first code cell with this in its source, by its place, so that it may be edited."""
    cells = notebook.locator(".jp-CodeCell")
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


def test_a_first_sitting_and_coming_back(started, learner):
    with started() as visit:
        home = in_front(page := visit(), HOME)
        expect(home.locator("h2 a", has_text="lesson 00")).to_be_visible()
        photograph(home, "first_visit")
        lab = follow(home.locator("span", has_text="09 Losses").get_by_text("lab"), "09_losses.ipynb")
        setup, answer, check, spare = (
            cell(lab, text) for text in ("import torch", "def softmax", "check(softmax)", "check(mean_div")
        )
        photograph(check, "untrusted_lab")
        assert_fits(cell(lab, "def binary_cross_entropy"))
        run(setup)
        run(answer, ANSWER.format("x.max()"))
        expect(run(check)).to_contain_text("one maximum")
        photograph(check, "failed_check")
        assert_fits(check)
        expect(run(spare, "hint(softmax)")).to_contain_text("Hint 1 of 3")
        expect(run(spare, "solution('cross_entropy')")).to_contain_text("label_smoothing")
        assert_fits(spare)
        expect(run(spare, "progress()")).to_contain_text("0 of ")
        run(answer, ANSWER.format("x.amax(dim, keepdim=True)"))
        expect(run(check)).to_contain_text("Lab 09: 1 of 5 exercises passed")
        expect(run(spare)).to_contain_text("1 of ")
        photograph(spare, "progress")
        for _ in range(60):  # Nobody presses Save. JupyterLab's own default would wait for two minutes.
            if is_saved := "x.amax" in (learner / "workspace/labs/09_losses.ipynb").read_text("utf-8"):
                break
            page.wait_for_timeout(1000)
        assert is_saved

    with started() as visit:
        home = in_front(page := visit(), HOME)
        expect(home).to_contain_text("You were last at softmax, in lab 09")
        photograph(home, "coming_back")
        lab = follow(home.locator("h2 a", has_text="mean_divisors"), "09_losses.ipynb")
        expect(lab.locator("h2", has_text="What does the mean divide by?")).to_be_in_viewport()
        spare = cell(lab, "check(cross_entropy)")
        run(spare, "from helpers import passed_answer, search\npassed_answer('softmax')")
        expect(spare.locator(".jp-OutputArea")).to_contain_text("x.amax(dim, keepdim=True)")
        hits = run(spare, "search('gradient clipping')")
        expect(hits).to_contain_text("10_optimizers.ipynb")
        photograph(spare, "search")
        lesson = follow(hits.locator("a").first, "10_optimizers.ipynb")
        expect(lesson.locator("h2", has_text="Gradient clipping")).to_be_in_viewport()

        symptoms = follow(go_home(page).get_by_text("From symptom to cause"), "symptoms.md")
        row = symptoms.locator("tr", has_text="view size is not compatible")
        photograph(row, "symptoms")
        lesson = follow(row.locator("a"), "01_storage_and_strides.ipynb")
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
        for call in EXPLORERS:
            name = call.partition("(")[0]
            shown = run(explorer, f"from helpers.pictures import {name}\n{call}; print('drew {name}')")
            expect(shown).to_contain_text(f"drew {name}")
            expect(picture).to_be_visible()
            photograph(shown, name)
            assert_fits(explorer)
