"""A time limit that a busy machine does not shorten."""

import hashlib
import time
from collections.abc import Callable

SAMPLE_SECONDS = 0.5
WORKING_FLAT_OUT = 0.8
PROBE_ROUNDS = 60_000
PROBES = 5
BACKSTOP_FACTOR = 20
LEAST_BACKSTOP_SECONDS = 60


class MachineBusyError(Exception):
    """So little of a core was free that the clock ran out long before the limit."""


class WorkLimit:
    """Counts the seconds of a core that some work used, or could have used while it waited.

    On a quiet machine that is the clock, so a loop that spins and one that sleeps both end on time. Where
    other programs leave a fifth of a core, the limit is five times as far away.
    """

    def __init__(self, seconds: float, cpu_seconds: Callable[[], float] = lambda: 0.0) -> None:
        """`cpu_seconds` reads the work's own processor time, which saves measuring what is free."""
        self._seconds = seconds
        self._cpu_seconds = cpu_seconds
        self._charged = self._elapsed = 0.0
        self.excuse()

    def excuse(self) -> None:
        """Charge nothing for the time since the last sample."""
        self._sampled, self._cpu = time.monotonic(), self._cpu_seconds()

    def reached(self) -> bool:
        """Call this regularly. Raises MachineBusyError at the backstop."""
        now = time.monotonic()
        if (elapsed := now - self._sampled) < min(SAMPLE_SECONDS, self._seconds / 4):
            return False
        cpu = self._cpu_seconds()
        share = (cpu - self._cpu) / elapsed
        if share < WORKING_FLAT_OUT:
            share = max(share, free_share_of_a_core())
        self._sampled, self._cpu = now, cpu
        self._elapsed += elapsed
        self._charged += elapsed * min(share, 1.0)
        if self._charged >= self._seconds:
            return True
        if self._elapsed > max(BACKSTOP_FACTOR * self._seconds, LEAST_BACKSTOP_SECONDS):
            raise MachineBusyError(
                f"The machine is too busy for a verdict: in {self._elapsed:.0f} s, the check got only "
                f"{self._charged / self._elapsed:.0%} of one core. That says nothing about your answer. "
                "Close other programs, and check again."
            )
        return False


def machine_is_quiet() -> bool:
    return sum(free_share_of_a_core() for _ in range(PROBES)) >= WORKING_FLAT_OUT * PROBES


def free_share_of_a_core() -> float:
    """Works for a moment, outside the GIL, and sees how much of that time it was allowed to run.

    Unlike the load average, this knows of a container's quota and of the cores that a process may use.
    """
    started, cpu = time.perf_counter(), time.thread_time()
    hashlib.pbkdf2_hmac("sha256", b"", b"", PROBE_ROUNDS)
    return min((time.thread_time() - cpu) / (time.perf_counter() - started), 1.0)
