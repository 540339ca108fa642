"""A mark is no accident, of a starter's own passes or of load."""

import pytest

from helpers.authoring.starters import starter_source
from helpers.classroom import marking
from helpers.classroom.assignment import Assignment
from helpers.classroom.collection import Student, files_in
from helpers.classroom.limits import Limits
from helpers.classroom.marking import Marker
from helpers.classroom.results_folder import Store
from helpers.curriculum import find_lab
from tests.classroom.conftest import FULL, LAB, notebook, report_with, solved, write

pytestmark = pytest.mark.slow


def test_the_cases_that_a_starter_passes_earn_nothing(mark):
    lab = find_lab("12")
    renamed = (
        starter_source("fit").replace("scores", "results").replace("for _ in", "for epoch in") + "\n    pass"
    )
    grade = mark(
        notebook(Assignment(lab).setup, renamed, *map(starter_source, lab.exercises[:3])),
        lab=lab,
        partial_credit=True,
    )
    assert grade.report.results["fit"].cases_passed > 0 and grade.points["fit"] == 0


@pytest.mark.parametrize(
    ("second", "quiet", "score", "stored"),
    [("passed", False, FULL, 1), ("timed_out", True, FULL - 1, 1), ("timed_out", False, FULL - 1, 0)],
)
def test_a_time_out_is_tried_again_and_not_stored_under_load(
    tmp_path, sandbox, monkeypatch, second, quiet, score, stored
):
    reports = iter([report_with("timed_out"), report_with(second)])
    monkeypatch.setattr(marking, "grade_submission", lambda *_: next(reports))
    monkeypatch.setattr(marking, "machine_is_quiet", lambda: quiet)
    marker = Marker(Assignment(LAB), sandbox, store=Store(tmp_path, Assignment(LAB), Limits(), sandbox, []))
    grade = marker.mark(Student("ada", files=files_in(write(tmp_path / "ada", {"lab.ipynb": solved()}))))
    assert (grade.score, len(list(tmp_path.glob(".results/*.json")))) == (score, stored)
