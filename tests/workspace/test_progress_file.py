import json
import shutil
import subprocess
import sys

import pytest

from helpers import check, progress
from helpers.workspace import delivery, progress_file
from tests.conftest import ROOT, run_python


def softmax(x, dim=-1):
    return (x - x.logsumexp(dim, keepdim=True)).exp()


@pytest.fixture
def stored(learner, monkeypatch):
    delivery.sync(learner)
    monkeypatch.chdir(learner / "labs")
    return learner / ".course" / "progress.json"


def test_a_pass_is_recorded_and_never_taken_back(stored, course):
    check(lambda x, dim=-1: x, "softmax")
    assert progress().statuses["softmax"] == "wrong" and "Next: softmax" in repr(progress())
    check(softmax)
    check(lambda x, dim=-1: x, "softmax")
    assert json.loads(stored.read_text()) == {
        "format": 1,
        "exercises": {"softmax": {"latest": "wrong", "passed": True}},
    }
    chapter = json.loads(course("status", "--json").stdout)["chapters"][8]
    assert (chapter["number"], chapter["name"]) == (9, "losses")
    assert chapter["exercises"][0] == {"name": "softmax", "status": "passed"}


def test_a_solution_records_nothing(stored, learner, monkeypatch):
    monkeypatch.setenv("JPY_SESSION_NAME", str(learner / "solutions" / "09_losses.ipynb"))
    assert check(softmax).passed
    monkeypatch.delenv("JPY_SESSION_NAME")
    monkeypatch.chdir(learner / "solutions")
    assert check(softmax).passed
    assert not stored.exists()


@pytest.mark.slow
def test_nbval_in_a_workspace_compares_outputs_and_records_nothing(stored, learner):
    shutil.copy(ROOT / "solutions" / "01_storage_and_strides.ipynb", learner / "labs" / "solved.ipynb")
    lesson = learner / "notebooks" / "01_storage_and_strides.ipynb"
    text = lesson.read_text(encoding="utf-8")
    lesson.write_text(
        text.replace("96 bytes of storage", "97 bytes of storage").replace(" µs\\n", "9 µs\\n"), "utf-8"
    )
    run = run_python("-m", "pytest", "--nbval", "-q", "-n2", "labs/solved.ipynb", lesson, cwd=learner)
    assert "1 failed" in run.stdout and "97 bytes" in run.stdout, run.stdout
    assert not stored.exists()


def test_with_no_workspace_progress_belongs_to_the_user(learner):
    assert check(softmax).passed
    assert progress().statuses["softmax"] == "passed" and not list(learner.iterdir())


@pytest.mark.parametrize(
    "damage", [b"", b'{"format": 1, "exer', b"\xff\x00", b"[]", b'{"format": 1, "exercises": {"a": 1}}']
)
def test_a_damaged_file_is_set_aside_whole(stored, damage):
    stored.write_bytes(damage)
    assert "damaged" in repr(progress())
    assert check(softmax).passed and progress().statuses["softmax"] == "passed"
    assert [file.read_bytes() for file in stored.parent.glob("progress.damaged-*")] == [damage]


@pytest.mark.parametrize(
    ("version", "mode", "reason"), [(1, 0o444, "read-only"), (99, 0o644, "newer release")]
)
def test_a_file_that_may_not_be_written_stops_no_check(stored, version, mode, reason):
    stored.write_text(content := json.dumps({"format": version, "exercises": {}}))
    stored.chmod(mode)
    result = check(softmax)
    assert result.passed and reason in result.feedback and stored.read_text() == content


def test_an_interrupted_write_keeps_the_old_file(stored, monkeypatch):
    progress_file.record(stored, "evaluate", "passed")
    monkeypatch.setattr("os.fsync", lambda _: open(stored / "no such file"))  # noqa: SIM115
    assert "not saved" in check(softmax).feedback
    assert progress().statuses["evaluate"] == "passed" and not list(stored.parent.glob("*.tmp"))


def test_two_kernels_at_once_lose_nothing(stored):
    code = (
        "import sys; from helpers.workspace import progress_file as r; "
        "[r.record(r.location(), sys.argv[1] + str(i), "
        "'passed') for i in range(60)]"
    )
    kernels = [subprocess.Popen([sys.executable, "-c", code, prefix]) for prefix in "ab"]
    assert [kernel.wait() for kernel in kernels] == [0, 0]
    assert len(json.loads(stored.read_text())["exercises"]) == 120
