"""Count the bytes that a rank holds."""

import gc
from collections.abc import Iterable

from torch import Tensor

from helpers.grading.sharded import RankBytes


def memory_counter(held: Iterable[Tensor] = ()) -> RankBytes:
    gc.freeze()  # So that a collection on this rank need not visit all of PyTorch.
    return RankBytes(held)


def bytes_held(memory: RankBytes) -> int:
    """Garbage in a cycle is not held."""
    gc.collect()
    return memory.now
