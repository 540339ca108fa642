"""start.py refuses a machine that PyTorch is not built for, and looks for another Python first."""

import os
import shutil
import sys

import pytest

import start
from tests.conftest import ROOT, run_python

MAC = {"hw.optional.arm64": "1", "-productVersion": "15.1"}


@pytest.fixture
def refusal_on(monkeypatch):
    def refusal(system, build, machine, python=(3, 12), answers=MAC):
        with monkeypatch.context() as patch:
            patch.setattr(start.sysconfig, "get_platform", lambda: build)
            patch.setattr(start.platform, "machine", lambda: machine)
            patch.setattr(start, "asked", lambda command: answers.get(command[-1], ""))
            patch.setattr(sys, "platform", system)
            patch.setattr(sys, "version_info", python)
            return start.refusal()

    return refusal


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (("linux", "linux-x86_64", "x86_64", (3, 15, 0)), ["3.11 to 3.14, and this is 3.15", "python.org"]),
        (("linux", "linux-x86_64", "x86_64", (3, 10, 9)), ["this is 3.10"]),
        (("darwin", "macosx-11-x86_64", "x86_64", (3, 12), {}), ["Macs with an Intel processor", "Colab"]),
        (("darwin", "macosx-11-universal2", "x86_64"), ["Python is built for Intel", "python.org"]),
        (
            ("darwin", "macosx-11-arm64", "arm64", (3, 12), MAC | {"-productVersion": "13.6"}),
            ["this is 13.6"],
        ),
        (("win32", "win-arm64", "ARM64"), ["Windows on ARM", "WSL"]),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_on(refusal_on, machine, words):
    assert [word for word in words if word not in refusal_on(*machine)] == []


@pytest.mark.parametrize(
    "machine",
    [
        ("linux", "linux-aarch64", "aarch64", (3, 14, 2)),
        ("darwin", "macosx-11-universal2", "arm64"),
        ("win32", "win-amd64", "AMD64", (3, 11, 0)),
    ],
)
def test_what_pytorch_is_built_for_is_not(refusal_on, machine):
    assert refusal_on(*machine) == ""


@pytest.mark.skipif(os.name == "nt", reason="needs a link named python3.13")
@pytest.mark.parametrize("has_another", [False, True])
def test_an_unsuitable_python_hands_over_or_stops_before_any_download(learner, has_another):
    shutil.copy(ROOT / "start.py", learner)
    (learner / "installer").mkdir()
    (learner / "installer" / "commands.py").write_text("def run(arguments): print(*arguments); return 7")
    if has_another:
        (learner / "python3.13").symlink_to(os.path.realpath(sys.executable))
    as_315 = (
        "import runpy, sys; sys.version_info = (3, 15, 0); runpy.run_path('start.py', run_name='__main__')"
    )
    run = run_python("-c", as_315, "status", "a b", env={"PATH": str(learner)})
    assert (run.returncode, run.stdout) == ((7, "status a b\n") if has_another else (1, ""))
    assert run.stderr.count("\n") == 1 and ("python3.13" if has_another else "this is 3.15") in run.stderr
    assert not (learner / ".venv").exists()
