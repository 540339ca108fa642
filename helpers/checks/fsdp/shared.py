import gc
import math
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.grading import Bar
from helpers.grading.sharded import RankBytes

RANK_SECONDS = 40
BY_HAND = Bar(
    ["ZeroRedundancyOptimizer", "DistributedDataParallel", "fully_shard", "DTensor"],
    "Build it from the collectives.",
)


def close(actual: Tensor, expected: Tensor) -> bool:
    return actual.shape == expected.shape and torch.allclose(actual, expected, rtol=1e-4, atol=1e-5)


def compared(actual: Tensor, expected: Tensor) -> str:
    """The numbers at the place where two tensors of one shape differ most."""
    worst = (actual - expected).abs().nan_to_num(math.inf).argmax()
    return (
        f"at the worst entry: expected {expected.flatten()[worst]:.4g}, yours {actual.flatten()[worst]:.4g}"
    )


def everyones(tensor: Tensor) -> list[Tensor]:
    found = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(found, tensor.detach())
    return found


def new_count(held: Iterable[Tensor] = ()) -> RankBytes:
    gc.freeze()  # So that a collection on this rank need not visit all of PyTorch.
    return RankBytes(held)


def _held(memory: RankBytes) -> int:
    """Garbage in a cycle is not held."""
    gc.collect()
    return memory.now
