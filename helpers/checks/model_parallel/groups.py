"""Groups of ranks, their inputs, and the limits that every case on them has."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.grading import Bar, Draw

RANK_SECONDS = 40
BY_HAND = Bar(
    ["DTensor", "parallelize_module", "PipelineStage"], "Build it from `torch.distributed`'s calls."
)


def close(actual: object, expected: Tensor) -> bool:
    is_alike = isinstance(actual, Tensor) and (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return is_alike and torch.allclose(actual, expected, rtol=1e-4, atol=1e-4)  # type: ignore[arg-type]


def group_of_two() -> Any:
    """Two groups, of ranks 0 and 2 and of ranks 1 and 3."""
    return [dist.new_group([0, 2]), dist.new_group([1, 3])][dist.get_rank() % 2]


def draw_for_group(draw: Draw, group: Any, *shape: int) -> Tensor:
    """The same on the ranks of a group, and different between groups."""
    dist.broadcast(tensor := 0.5 * draw(*shape), group_src=0, group=group)
    return tensor.requires_grad_()
