import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from helpers.checks.triton.rules import (
    BLOCK,
    CLOSE,
    CLOSE_IN_HALF,
    NO_NUMPY,
    SECONDS,
    Layout,
    Run,
    ask_the_compiler,
    launched,
    require_reuse,
    require_shared_out,
)
from helpers.checks.triton.shared import ROUNDS_THE_SUM, tile
from helpers.grading import Answer, Draw, Exercise
from helpers.reference import triton as reference

fused_mlp = Exercise(
    reference.fused_mlp,
    barred=[NO_NUMPY],
    needs=["triton"],
    seconds=SECONDS,
    hints=[
        "The result is a sum over hidden units, and no unit needs another. So they can be made, used and "
        "forgotten a few at a time.",
        "For one block of units, you need those columns of `up`, those entries of `bias` and those rows of "
        "`down`. The program's rows of `x` are the same at every step.",
        "Load a (BLOCK, WIDTH) tile of `x`, and start a float32 sum of that shape. For each block of units: "
        "`tl.dot` with `up`'s tile, add the bias, `tl.maximum` with 0, cast to the inputs' dtype, and add "
        "the `tl.dot` with `down`'s tile. Give every load `other=0.0`.",
    ],
)


def weights(draw: Draw, n: int, width: int, hidden: int) -> list[Tensor]:
    return [draw(n, width), draw(width, hidden) / 4, draw(hidden), draw(hidden, width) / 8]


def through_mlp(answer: Answer, tensors: list[Tensor], layout: Layout, block: int = BLOCK) -> Run:
    most = block * max(block, triton.next_power_of_2(tensors[0].shape[1]))
    # Undefined lanes are not NaN here, which `tl.maximum` would turn into a harmless 0.
    rules: dict[str, Any] = {"most_lanes": most, "kept_out": "The hidden activations", "undefined": math.inf}
    return launched(answer, *tensors, block=block, layout=layout, **rules)


@fused_mlp.case("one tile of everything", tolerance=CLOSE)
def one_hidden_tile(answer: Answer, draw: Draw) -> Tensor:
    return through_mlp(answer, weights(draw, 16, 16, 16), "whole").result


@fused_mlp.case("48 hidden units", tolerance=CLOSE)
def three_hidden_tiles(answer: Answer, draw: Draw) -> Tensor:
    return through_mlp(answer, weights(draw, 16, 16, 48), "whole").result


@fused_mlp.case("48 rows of width 32", tolerance=CLOSE)
def three_programs(answer: Answer, draw: Draw) -> Tensor:
    x, *parameters = weights(draw, 48, 32, 16)
    run = through_mlp(answer, [x, *parameters], "whole")
    require_shared_out(run.launch)
    require_reuse(run.launch, x.numel() + 3 * sum(parameter.numel() for parameter in parameters))
    return run.result


@fused_mlp.case("21 rows and 27 hidden units", tolerance=CLOSE)
def ragged_hidden(answer: Answer, draw: Draw) -> Tensor:
    return through_mlp(answer, weights(draw, 21, 16, 27), "ragged").result


@fused_mlp.case("a width of 20", tolerance=CLOSE)
def ragged_width(answer: Answer, draw: Draw) -> Tensor:
    return through_mlp(answer, weights(draw, 13, 20, 27), "ragged").result


@fused_mlp.case("a width of 100, and larger blocks", tolerance=CLOSE)
def wide_rows(answer: Answer, draw: Draw) -> Tensor:
    return through_mlp(answer, weights(draw, 35, 100, 27), "ragged", block=32).result


@fused_mlp.case("float16, with a width of 6", tolerance=CLOSE_IN_HALF)
def half_mlp(answer: Answer, draw: Draw) -> Tensor:
    run = through_mlp(answer, [tensor.half() for tensor in weights(draw, 13, 6, 27)], "ragged")
    ask_the_compiler(answer, run.launch)
    return run.result


@fused_mlp.case(
    "float16, with a sum that rises to 4,096 and falls back",
    cause=ROUNDS_THE_SUM,
    control=half_mlp,
    tolerance=CLOSE_IN_HALF,
)
def rounds_the_sum(answer: Answer, draw: Draw) -> Tensor:
    x, up, bias, down = (tensor.half() for tensor in weights(draw, 13, 6, 48))
    up[:, :16], bias[:16], down[:16] = 0, 16, 16
    up[:, 32:], bias[32:], down[32:] = 0, 16, -16
    return through_mlp(answer, [x, up, bias, down], "ragged").result


@fused_mlp.case("a width of 128, with `block` left out", tolerance=CLOSE)
def widest_rows(answer: Answer, draw: Draw) -> Tensor:
    return launched(answer, *weights(draw, 3, 128, 5), layout="ragged", undefined=math.inf).result


@triton.jit
def _mlp(
    x, up, bias, down, out, n, width, hidden, SLIP: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr
):
    lanes, features = tl.arange(0, BLOCK), tl.arange(0, WIDTH)
    rows = tl.program_id(0) * BLOCK + lanes
    inputs = tile(x, rows, features, (n, width), (width, 1))
    total = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, hidden // BLOCK * BLOCK if SLIP == "drops_last_units" else hidden, BLOCK):
        units = start + lanes
        active = tl.dot(inputs, tile(up, features, units, (width, hidden), (hidden, 1)))
        offset = tl.load(bias + (lanes if SLIP == "first_biases" else units), units < hidden, 0.0)
        offset = offset[:, None] if SLIP == "bias_along_rows" else offset[None, :]
        if SLIP != "no_bias" and SLIP != "bias_after_relu":
            active += offset
        if SLIP != "no_relu":
            active = tl.maximum(active, 0.0)
        if SLIP == "bias_after_relu":
            active += offset
        down_tile = tile(down, units, features, (hidden, width), (width, 1))
        product = tl.dot(active.to(down_tile.dtype), down_tile)
        total = product if SLIP == "overwrites_sum" else total + product
    inside = (rows[:, None] < n) & (features[None, :] < width)
    tl.store(out + rows[:, None] * width + features[None, :], total, inside)


@fused_mlp.slips(
    no_bias="The bias is never added.",
    no_relu="There is no ReLU between the two products.",
    bias_after_relu="The bias is added after the ReLU. It belongs before.",
    bias_along_rows="The bias is broadcast along the wrong axis. It has an entry for each hidden unit.",
    first_biases="Every block of hidden units gets the first block's biases.",
    overwrites_sum="Only the last block of hidden units counts: each replaces the sum instead of joining it.",
    drops_last_units="The last, partial block of hidden units is left out. Round up, and mask.",
)
def slipped_mlp(slip: str, x: Tensor, up: Tensor, bias: Tensor, down: Tensor, block: int = 32) -> Tensor:
    (n, width), out = x.shape, torch.empty_like(x)
    padded = max(16, triton.next_power_of_2(width))
    _mlp[(triton.cdiv(n, block),)](x, up, bias, down, out, n, width, len(bias), slip, block, padded)
    return out
