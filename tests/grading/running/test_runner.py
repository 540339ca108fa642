"""With `isolated=True`, an answer can crash, hang or exit, and the learner's process goes on."""

import ctypes
import multiprocessing
import os
import sys
import threading

import pytest

from helpers.grading import Exercise, grade

pytestmark = pytest.mark.slow


def doubled(x):
    return 2 * x


def isolated(seconds=30):
    made = Exercise(doubled, hints=[], seconds=seconds, isolated=True)
    made.case("a vector")(lambda answer, draw: answer(draw(3)))
    made.case("a matrix")(lambda answer, draw: answer(draw(2, 3)))
    return made


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def test_a_segfault_shows_the_learners_line_and_the_next_case_still_runs():
    def answer(x):
        if x.ndim == 1:
            ctypes.string_at(8)
        return 2 * x

    result = grade(isolated(), answer)
    assert (result.status, result.cases_passed) == ("crashed", 1)
    assert "in answer: ctypes.string_at(8)" in result.feedback and "SIGSEGV" in result.feedback
    assert "rank" not in result.feedback and "/" not in result.feedback


def test_a_loop_that_swallows_every_exception_is_stopped():
    def answer(x):
        while True:
            try:
                while True:
                    pass
            except BaseException:
                continue

    assert grade(isolated(seconds=1), answer).status == "timed_out"


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (lambda x: os._exit(3), "exited with code 3"),
        (lambda x: sys.exit(4), "SystemExit: 4"),
        (lambda x: os.abort(), "SIGABRT"),
    ],
)
def test_an_exit_is_a_crash(answer, shown):
    result = grade(isolated(), answer)
    assert result.status == "crashed" and shown in result.feedback


def test_an_answer_that_cannot_be_sent_is_told_why():
    lock = threading.Lock()
    result = grade(isolated(), lambda x: lock and 2 * x)
    assert "cannot be sent" in result.feedback and "rank" not in result.feedback


def test_a_right_answer_passes_and_its_prints_arrive_as_they_are(capsys):
    assert grade(isolated(), lambda x: print("axes:", x.ndim) or x + x).passed
    assert capsys.readouterr().out == "axes: 1\naxes: 2\n"
