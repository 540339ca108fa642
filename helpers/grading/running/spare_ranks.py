"""Keep a check's ranks for the next check, where starting one means importing PyTorch again."""

import os
import threading
from functools import cache
from multiprocessing.util import Finalize

from helpers.execution import processes
from helpers.ranks import Ranks

IDLE_SECONDS = 300.0
_kept: dict[bool, Ranks] = {}
_lock = threading.Lock()
_endings: list[threading.Timer] = []


def are_worth_keeping() -> bool:
    return processes.start_method() == "spawn"


def keep(groups: dict[bool, Ranks]) -> None:
    """They end after IDLE_SECONDS, or with this process."""
    release()
    with _lock:
        _kept.update(groups)
        _endings.append(timer := threading.Timer(IDLE_SECONDS, release))
    timer.daemon = True
    timer.start()
    _release_at_exit(os.getpid())


def take() -> dict[bool, Ranks]:
    with _lock:
        while _endings:
            _endings.pop().cancel()
        groups = dict(_kept)
        _kept.clear()
    return groups


def release() -> None:
    for group in take().values():
        group.close()


@cache
def _release_at_exit(process: int) -> None:
    """Before multiprocessing waits for its children. `atexit` does not run in a child of its own."""
    Finalize(None, release, exitpriority=1)
