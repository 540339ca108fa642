from helpers.tools import TOOLS
from installer.requirements import read_requirements
from tests.conftest import ROOT

REQUIREMENTS = {requirement.name: requirement for requirement in read_requirements(ROOT / "requirements.txt")}


def test_the_first_install_has_no_tool_of_a_late_chapter_or_for_development():
    first = {name for name, requirement in REQUIREMENTS.items() if requirement.is_essential}
    assert {"torch", "jupyterlab", "webdataset"} <= first
    assert first.isdisjoint(["pytest", "mypy", "playwright", *(m for t in TOOLS.values() for m in t.modules)])


def test_the_command_that_a_missing_tool_names_adds_it():
    for tool in TOOLS.values():
        for module in tool.modules:
            assert {*tool.chapters} == REQUIREMENTS[module].chapters
            assert f"`python start.py install {tool.chapters[0]}`" in tool.fix
