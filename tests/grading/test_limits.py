"""The limit counts work, so that a busy machine changes no verdict. The clock here is simulated."""

import time
from types import SimpleNamespace

import pytest
import torch

from helpers.execution import work_limit
from helpers.execution.work_limit import MachineBusyError, WorkLimit
from helpers.grading import Exercise, grade


def seconds_until_reached(monkeypatch, used, free):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(work_limit, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(work_limit, "free_share_of_a_core", lambda: free)
    limit = WorkLimit(8, lambda: used * clock.now)
    while not limit.reached():
        clock.now += 0.125
    return clock.now


@pytest.mark.parametrize(
    ("used", "free", "seconds"),
    [(1, 1, 8), (0, 1, 8), (4, 1, 8), (1, 0.5, 8), (0.25, 0.25, 32), (0, 0.125, 64)],
    ids=["spins", "sleeps", "four threads", "one core", "busy", "sleeps while busy"],
)
def test_the_limit_stretches_with_the_load(monkeypatch, used, free, seconds):
    assert seconds_until_reached(monkeypatch, used, free) == seconds


def test_the_clock_is_only_a_backstop(monkeypatch):
    with pytest.raises(MachineBusyError, match="only 1% of one core"):
        seconds_until_reached(monkeypatch, 0.01, 0.01)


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
