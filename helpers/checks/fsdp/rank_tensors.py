"""Gather and compare the ranks' tensors, in the exercises that are built from collectives."""

import math

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.grading import Bar

RANK_SECONDS = 40
BY_HAND = Bar(
    ["ZeroRedundancyOptimizer", "DistributedDataParallel", "fully_shard", "DTensor"],
    "Build it from the collectives.",
)


def close(actual: Tensor, expected: Tensor) -> bool:
    return actual.shape == expected.shape and torch.allclose(actual, expected, rtol=1e-4, atol=1e-5)


def worst_entry(actual: Tensor, expected: Tensor) -> str:
    """The numbers at the place where two tensors of one shape differ most."""
    worst = (actual - expected).abs().nan_to_num(math.inf).argmax()
    return f"at the worst entry: expected {expected.take(worst):.4g}, yours {actual.take(worst):.4g}"


def all_gathered(tensor: Tensor) -> list[Tensor]:
    found = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(found, tensor.detach())
    return found
