"""Run a function from a notebook cell on real torch.distributed ranks, and launch torchrun from one.

May import `execution`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from helpers.ranks.errors import RankError, RankTimeoutError
from helpers.ranks.group import Ranks
from helpers.ranks.worker import loopback_interface

__all__ = ["RankError", "RankTimeoutError", "Ranks", "loopback_interface", "run_ranks"]

T = TypeVar("T")


def run_ranks(
    fn: Callable[..., T],
    world_size: int,
    *args: Any,
    timeout: float = 120.0,
    patience: float = 7.0,
    backend: str = "gloo",
) -> list[T]:
    """Call `fn(*args)` in `world_size` new processes, and return their results in order of rank.

    Each process has joined the default process group, and computes on one thread. If `fn` needs one
    or two arguments that are not given, it gets its rank, or its rank and the world size.

    Raises RankError if a rank raises, exits or aborts. Raises RankTimeoutError, which says where each
    rank waits, when no rank has done anything for `patience` seconds, or after `timeout` seconds in all.
    """
    if not callable(fn):
        raise TypeError(f"run_ranks needs a function, not {fn!r}. Pass it without calling it.")
    with Ranks(world_size, backend) as ranks:
        return ranks.run(fn, *args, timeout=timeout, patience=patience)
