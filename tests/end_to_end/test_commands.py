"""The commands as a user runs them, under the habits of Windows and of a bare Linux server."""

import os
from unittest import mock

import pytest

from tests.classroom.conftest import FULL, GLOBAL_MAXIMUM, rows, solved, write
from tests.conftest import run_python

pytestmark = pytest.mark.slow
NARROW = {"PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}
ASCII_LOCALE = {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "LC_ALL": "C"}


def run_course(*arguments, env=NARROW):
    return run_python("-m", "helpers", *arguments, env=env, errors="replace")


def test_a_learner_syncs_checks_and_sees_the_marks_in_cp1252(learner):
    assert run_course("sync", learner).returncode == 0
    write(learner, {"labs/09_losses.ipynb": solved(softmax=GLOBAL_MAXIMUM).replace("\n", "\r\n")})
    checked = run_course("check", "labs/09_losses.ipynb")
    assert f"{FULL - 1} of {FULL} exercises passed" in checked.stdout, checked.stderr
    status = run_course("status").stdout
    assert "?" not in status and "# passed   + tried" in status and f"+{' #' * (FULL - 1)}\n" in status


def test_names_in_other_scripts_survive_an_ascii_locale(tmp_path):
    write(tmp_path / "in", {"Дмитрий.ipynb": solved(), "王芳.ipynb": "", "李明.ipynb": ""})
    arguments = "grade", tmp_path / "in", "--lab", "9", "--out", tmp_path / "out", "--unconfined"
    run = run_course(*arguments, env=ASCII_LOCALE | {"PYTHONIOENCODING": "ascii"})
    assert run.returncode == 0 and "王芳" in run.stdout, run.stderr
    scores = {name: row["score"] for name, row in rows(tmp_path / "out").items()}
    assert scores == {"Дмитрий": str(FULL), "王芳": "", "李明": ""}
    assert len(list((tmp_path / "out" / "feedback").iterdir())) == len(scores)


def open_in_excel(path):
    if os.name == "nt":
        return path.open("rb")

    def refuse_or_replace(draft, target, replace=os.replace):
        if target.name == path.name:
            raise PermissionError(13, "Access is denied")
        replace(draft, target)

    return mock.patch("os.replace", refuse_or_replace)


def test_grades_that_are_open_in_excel_cost_no_work(learner, course):
    write(learner, {"in/ada.ipynb": solved(), "grades/grades.csv": "my own notes"})
    with open_in_excel(learner / "grades" / "grades.csv"):
        run = course("grade", "in", "--lab", "9", "--unconfined")
    assert run.exit_code == 2 and "grades.csv is open in another program" in run.stderr
    assert list((learner / "grades" / ".results").glob("*.json"))
    course("grade", "in", "--lab", "9", "--unconfined")
    assert rows(learner / "grades")["ada"]["score"] == str(FULL)
    assert [path.read_text() for path in (learner / "grades").glob("*edited*")] == ["my own notes"]
