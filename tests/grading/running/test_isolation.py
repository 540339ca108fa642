"""A busy machine changes no verdict."""

import time

import pytest
import torch

from helpers.execution import work_limit
from helpers.grading import Exercise, grade


def negate(x):
    return -x


@pytest.fixture(params=[0, pytest.param(2, marks=pytest.mark.slow)], ids=["in a thread", "on ranks"])
def exercise(request):
    made = Exercise(negate, seconds=0.5)
    made.case("a vector", ranks=request.param)(lambda answer, draw: answer(draw(3)))
    return made


def held_up(x):
    time.sleep(1.2)
    return -x


def test_an_answer_that_the_load_holds_up_passes(exercise, monkeypatch):
    monkeypatch.setattr(work_limit, "free_share_of_a_core", lambda: 0.05)
    assert grade(exercise, held_up).passed


def test_where_the_load_prevents_a_verdict_the_check_says_so(exercise, monkeypatch):
    monkeypatch.setattr(work_limit, "free_share_of_a_core", lambda: 0.0)
    monkeypatch.setattr(work_limit, "BACKSTOP_FACTOR", 1)
    monkeypatch.setattr(work_limit, "LEAST_BACKSTOP_SECONDS", 0)
    result = grade(exercise, held_up)
    assert result.status == "unavailable" and "too busy" in result.feedback


def test_an_endless_wait_times_out_at_its_line(exercise):
    def waits(x):
        while True:
            time.sleep(0.002)

    result = grade(exercise, waits)
    assert result.status == "timed_out" and "line" in result.evidence


def test_a_case_runs_on_one_thread(exercise):
    assert grade(exercise, lambda x: -x * torch.get_num_threads()).passed
