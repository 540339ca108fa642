import shutil
from dataclasses import replace

import pytest

from helpers.classroom import results_folder
from helpers.classroom.assignment import Assignment
from helpers.classroom.limits import Limits
from helpers.classroom.results_folder import Store
from helpers.classroom.submission import parse_submission
from tests.classroom.conftest import LAB, PRIVATE, report_with, solved, write
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("change", [None, "torch", "data", "module", "input"])
def test_a_stored_result_is_reused_only_under_the_same_conditions(tmp_path, sandbox, monkeypatch, change):
    def found(module="A = 1", data="full"):
        box = replace(sandbox, environment={"COURSE_DATA": data})
        own = {"ops": {"ops.py": module.encode()}}
        submission = parse_submission(
            "a.ipynb", solved("import ops").encode(), None, lambda name: own.get(name, {})
        )
        return Store(tmp_path, Assignment(LAB), Limits(), box, [tmp_path / "data"]), submission

    write(tmp_path, {"data/table": "1"})
    store, submission = found()
    store.save(submission, report_with("passed"))
    if change == "torch":
        monkeypatch.setattr(results_folder, "version", lambda name: "2.11.0")
    if change == "input":
        write(tmp_path, {"data/table": "2"})
    store, submission = found(**{"module": {"module": "A = 2"}, "data": {"data": "sample"}}.get(change, {}))
    assert (store.load(submission) is None) == bool(change)


@pytest.mark.parametrize("table", ["as written", "saved by a spreadsheet", "deleted"])
def test_a_folder_of_the_first_format_is_never_given_to_another_lab(learner, course, table):
    """Lab 09 for one student, as the first version of `course grade` stored it."""
    shutil.unpack_archive(ROOT / "tests" / "classroom" / "results_format_1.zip", out := learner / "grades")
    if table == "saved by a spreadsheet":
        (out / "grades.csv").write_bytes((out / "grades.csv").read_text().replace(",", "\t").encode("utf-16"))
    if table == "deleted":
        (out / "grades.csv").unlink()
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    write(learner / "in", {"ada.ipynb": solved()})
    for other in (["--lab", "10"], ["--exercises", PRIVATE]):
        run = course("grade", "in", *other)
        assert run.exit_code == 2 and "holds the results of lab 09" in run.stderr
    assert before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert "1 graded" in course("grade", "in", "--lab", "9").stdout
