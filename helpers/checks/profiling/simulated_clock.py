"""Timers are tried on a simulated machine, so that no verdict depends on a real clock."""

from helpers.grading import require


class SimulatedClock:
    def __init__(self) -> None:
        self._now, self._was_read = 1000.0, False

    def clock(self) -> float:
        self._was_read = True
        return self._now

    def require_clock_read(self) -> None:
        message = (
            "The `clock` that you are given is never read. The check's machine is simulated, and has no "
            "other."
        )
        require(self._was_read, "own_clock", message)
