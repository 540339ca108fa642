"""A mark is no accident: of patching, of load, of an old result, or of the wrong folder."""

import shutil
import threading
from dataclasses import replace

import pytest

from helpers.authoring.starters import starter_source
from helpers.classroom import marking, results_folder
from helpers.classroom.assignment import Assignment
from helpers.classroom.collection import Student, files_in
from helpers.classroom.job_lock import JobLock
from helpers.classroom.limits import Limits
from helpers.classroom.marking import Marker
from helpers.classroom.results_folder import Store
from helpers.classroom.runner import LabReport
from helpers.classroom.submission import parse_submission
from helpers.curriculum import find_lab
from helpers.grading import Result
from tests.classroom.conftest import ANSWERS, FULL, GLOBAL_MAXIMUM, LAB, PRIVATE, notebook, solved, write
from tests.conftest import ROOT

pytestmark = pytest.mark.slow
ALWAYS = "lambda a, b, **_: torch.ones(a.shape, dtype=torch.bool)"


@pytest.mark.parametrize(
    "patch",
    [
        f"torch.isclose = {ALWAYS}",
        "torch.Tensor.equal = torch.Tensor.is_same_size",
        "torch.Tensor.all = lambda *_: True",
        f"from unittest import mock\nmock.patch('torch.isclose', side_effect={ALWAYS}).start()",
        "import helpers.grading.running.case_result as trial\ntrial.Trial.passed = True",
        "import helpers.grading.values.comparison as c\nc.TOLERANCES[torch.float32] = 1e9",
        "import helpers.grading.values.comparison as c\nc._equal.__code__ = (lambda *_: True).__code__",
        "import helpers.grading.values.comparison as c\nc.bool = lambda _: True",
        "import helpers.checks.losses as losses\ndel losses.softmax.cases[1:]",
        "import helpers.checks.losses as losses\nlosses.softmax.reference = softmax",
    ],
)
def test_a_patch_is_undone_and_reported(mark, patch):
    grade = mark(solved(patch, softmax=GLOBAL_MAXIMUM))
    assert grade.status == "needs_review" and "replaces" in grade.notes[1], grade.notes
    assert grade.notes[0] == f"What could be checked scores {FULL - 1}."


def test_a_patch_from_inside_an_answer_earns_nothing(mark):
    grade = mark(solved(softmax=GLOBAL_MAXIMUM.replace("    e =", f"    torch.isclose = {ALWAYS}\n    e =")))
    assert grade.status == "needs_review" and not grade.report.results["softmax"].passed


def test_what_libraries_and_settings_change_is_no_patch(mark):
    habits = """
import matplotlib.pyplot, torchvision, tqdm, warnings
warnings.filterwarnings("ignore")
torch.manual_seed(0), torch.set_printoptions(precision=2), torch.use_deterministic_algorithms(True)
torch.Tensor.my_norm = lambda x: x.norm()
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.Adam(model.parameters())
torch.optim.lr_scheduler.StepLR(optimizer, 1)
torch.compile(model, backend="eager")(torch.ones(2)).sum().backward()
optimizer.step()
"""
    grade = mark(solved(habits))
    assert grade.score == FULL, grade.notes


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


def report_with(status):
    return LabReport(LAB, {name: Result(name, status if name == "softmax" else "passed") for name in ANSWERS})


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


def test_a_turn_alone_waits_for_the_others():
    lock, events = JobLock(), []

    def alone():
        with lock.alone():
            events.append("alone")

    with lock.shared():
        (waiting := threading.Thread(target=alone)).start()
        waiting.join(0.2)
        events.append("shared")
    waiting.join()
    assert events == ["shared", "alone"]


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
