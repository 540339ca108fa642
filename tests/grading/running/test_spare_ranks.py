import os
import time

import psutil
import pytest
import torch

from helpers.grading import Exercise, grade, require
from helpers.grading.running import spare_ranks

pytestmark = pytest.mark.slow


def test_the_next_check_gets_the_same_ranks_without_what_an_answer_left_on_them(monkeypatch):
    def careless():
        torch.set_default_dtype(torch.float64)
        return 1

    def tidy():
        return int(torch.ones(()).dtype == torch.float32)

    def scenario(answer, draw):
        answer.report("process", os.getpid())
        require(answer() == 1, "leak", "The default dtype has changed.")

    exercise = Exercise(tidy, compared=False, stays_on_cpu="It has no tensor.")
    exercise.case("two ranks", ranks=2)(scenario)
    monkeypatch.setattr(spare_ranks, "are_worth_keeping", lambda: True)
    first = grade(exercise, careless)
    monkeypatch.setattr(spare_ranks, "IDLE_SECONDS", 0.1)
    second = grade(exercise, tidy)
    assert first.passed and second.passed and first.notes == second.notes
    deadline = time.monotonic() + 30
    while psutil.pid_exists(int(first.notes[0].split()[-1])):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ranks_that_cannot_leave_their_group_are_replaced(monkeypatch):
    def waits_for_nothing():
        if torch.distributed.get_rank() == 0:
            torch.distributed.all_reduce(torch.ones(1), async_op=True)
        return 1

    exercise = Exercise(waits_for_nothing, compared=False, stays_on_cpu="It has no tensor.")
    for ranks in (2, 3):
        exercise.case(f"{ranks} ranks", ranks=ranks)(lambda answer, draw: require(answer() == 1, "no", "No."))
    assert grade(exercise, waits_for_nothing).passed
