from typing import Any

import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from helpers.checks.model_parallel.groups import BY_HAND, RANK_SECONDS, draw_for_group, group_of_two
from helpers.checks.model_parallel.split_layers import judge_split_layer
from helpers.grading import Answer, Draw, Exercise
from helpers.reference import model_parallel as reference

parallel_mlp = Exercise(
    reference.parallel_mlp,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "Write out the sum that the all-reduce computes. Is each term in it as often as it should be?",
        "Autograd does not know that the other ranks used `x` too. And who takes part in each collective?",
        "Pass `x` through a `Function` that does nothing forward and all-reduces backward. Add the last bias "
        "after the sum. Give `group` to both all-reduces.",
    ],
)


@parallel_mlp.starter
def given(
    x: Tensor, up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor, group: Any
) -> Tensor:
    hidden = F.gelu(F.linear(x, up_weight, up_bias))
    result = F.linear(hidden, down_weight, down_bias)
    dist.all_reduce(result.detach())
    return result


def _mlp(x: Tensor, up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor) -> Tensor:
    return F.linear(F.gelu(F.linear(x, up_weight, up_bias)), down_weight, down_bias)


def _split_mlp(answer: Answer, draw: Draw, group: Any, *batch: int) -> None:
    layout: dict[str, tuple[tuple[int, ...], int | None]] = {
        "x": ((*batch, 5), None),
        "up_weight": ((12, 5), 0),
        "up_bias": ((12,), 0),
        "down_weight": ((5, 12), 1),
        "down_bias": ((5,), None),
    }
    whole = {name: (draw_for_group(draw, group, *shape), axis) for name, (shape, axis) in layout.items()}
    judge_split_layer(answer, draw, group, _mlp, whole)


@parallel_mlp.case("one group of four ranks", ranks=4)
def mlp_on_all_ranks(answer: Answer, draw: Draw) -> None:
    _split_mlp(answer, draw, dist.group.WORLD, 8)


@parallel_mlp.case("two groups of two ranks, each with its own sequences", ranks=4)
def mlp_in_pairs(answer: Answer, draw: Draw) -> None:
    _split_mlp(answer, draw, group_of_two(), 2, 7)
