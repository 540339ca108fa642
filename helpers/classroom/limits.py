"""What a submission may use, and the parent's watch on it."""

import contextlib
import os
import signal
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from helpers.execution import processes

REFERENCE_SECONDS = 90


@dataclass(frozen=True)
class Limits:
    cell_seconds: float = 30.0
    exercise_seconds: float | None = None
    """By default the exercise's own limit on a case, and time for the check to run its references."""
    memory_mb: int = 4096
    output_mb: int = 1

    def for_exercise(self, own_seconds: float) -> float:
        return self.exercise_seconds or own_seconds + REFERENCE_SECONDS


class Watch:
    """Follows a child and all that it starts."""

    def __init__(self, process: BaseProcess, outputs: list[Path], limits: Limits) -> None:
        self._process, self._outputs, self._limits = process, outputs, limits
        self._family: set[psutil.Process] = set()
        self.flooded = False

    def over_memory(self) -> bool:
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            self._family |= {child, *child.children(recursive=True)}
        self._family = {member for member in self._family if member.is_running()}
        most = self._limits.memory_mb * 2**20
        # Resident sizes are quick to read, but count a page once for each process that shares it.
        return all(
            sum(_bytes_held(member, exact) for member in self._family) > most for exact in (False, True)
        )

    def discard_flood(self) -> None:
        for path in self._outputs:
            with contextlib.suppress(OSError):
                if path.stat().st_size > self._limits.output_mb * 2**20:
                    self.flooded = True
                    os.truncate(path, 0)

    def end_all(self) -> None:
        """Also those whose parent has died, which keep its process group."""
        processes.end(self._process)
        if hasattr(os, "killpg") and self._process.pid:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                member.kill()


def _bytes_held(process: psutil.Process, exact: bool) -> int:
    try:
        memory = process.memory_full_info() if exact else process.memory_info()
    except psutil.Error:
        return 0
    return int(getattr(memory, "pss", memory.rss))
