"""The limit counts work. The clock here is simulated."""

from types import SimpleNamespace

import pytest

from helpers.execution import work_limit
from helpers.execution.work_limit import MachineBusyError, WorkLimit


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
