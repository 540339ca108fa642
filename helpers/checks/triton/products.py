"""Kernels that walk along an axis and accumulate: the matrix product, and two of them fused."""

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
    STRIDES,
    Layout,
    Run,
    ask_the_compiler,
    launched,
    require_reuse,
    require_shared_out,
    require_whole_blocks,
    spread,
)
from helpers.grading import Answer, Draw, Exercise
from helpers.reference import triton as reference

ROUNDS_THE_SUM = (
    "float16 works for small sums, but not for one that rises to 4,096 and falls back. Near 4,096, "
    "float16 has steps of 4, so the running sum must stay in float32 until the store."
)

tiled_matmul = Exercise(
    reference.tiled_matmul,
    barred=[NO_NUMPY],
    needs=["triton"],
    seconds=SECONDS,
    hints=[
        "A tile of the result needs a band of rows of `a` and a band of columns of `b`. Cut both bands into "
        "tiles along `k`.",
        "There are three masks, each on two axes: `a`'s on m and k, `b`'s on k and n, and the result's on m "
        "and n. Those on k change with every step of the loop.",
        "Use a grid of two axes. Start from `tl.zeros` in float32. For each `start` in `range(0, k, DEPTH)`, "
        "load a tile of each matrix through its strides with `other=0.0`, and add their `tl.dot`. Store "
        "once, after the loop.",
    ],
)


def multiplied(answer: Answer, a: Tensor, b: Tensor, layout: Layout, block: int = BLOCK) -> Run:
    return launched(answer, a, b, block=block, layout=layout, most_lanes=block**2)


@tiled_matmul.case("one tile", tolerance=CLOSE)
def one_tile(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, draw(16, 16), draw(16, 16), "whole").result


@tiled_matmul.case("three steps along k", tolerance=CLOSE)
def three_steps(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, draw(16, 48), draw(48, 16), "whole").result


@tiled_matmul.case("two tiles by three", tolerance=CLOSE)
def six_tiles(answer: Answer, draw: Draw) -> Tensor:
    run = multiplied(answer, draw(32, 16), draw(16, 48), "whole")
    require_shared_out(run.launch)
    require_reuse(run.launch, 2 * 32 * 48 * 16 // BLOCK)
    return run.result


@tiled_matmul.case("tiles that overhang m and n", tolerance=CLOSE)
def ragged_result(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, draw(21, 16), draw(16, 27), "ragged").result


@tiled_matmul.case("a last step that overhangs k", tolerance=CLOSE)
def ragged_depth(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, draw(13, 37), draw(37, 7), "ragged").result


@tiled_matmul.case("larger blocks", tolerance=CLOSE)
def larger_tiles(answer: Answer, draw: Draw) -> Tensor:
    run = multiplied(answer, draw(37, 35), draw(35, 21), "ragged", block=32)
    require_whole_blocks(run.launch, 32 * 32)
    return run.result


@tiled_matmul.case("a is transposed", cause=STRIDES, control=ragged_depth, tolerance=CLOSE)
def ignores_strides_of_a(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, draw(37, 13).T, draw(37, 7), "strided").result


@tiled_matmul.case("slices with steps", cause=STRIDES, control=ragged_depth, tolerance=CLOSE)
def ignores_strides(answer: Answer, draw: Draw) -> Tensor:
    return multiplied(answer, spread(draw(13, 37)), spread(draw(7, 37), 3).T, "strided").result


@tiled_matmul.case("float16", tolerance=CLOSE_IN_HALF)
def half_product(answer: Answer, draw: Draw) -> Tensor:
    run = multiplied(answer, draw(13, 37).half() / 4, draw(37, 7).half(), "ragged")
    ask_the_compiler(answer, run.launch)
    return run.result


@tiled_matmul.case(
    "float16, with a sum that rises to 4,096 and falls back",
    cause=ROUNDS_THE_SUM,
    control=half_product,
    tolerance=CLOSE_IN_HALF,
)
def sums_in_half(answer: Answer, draw: Draw) -> Tensor:
    a, b = draw(13, 48).half() / 4, draw(48, 7).half()
    a[:, :16], b[:16], a[:, 32:], b[32:] = 16, 16, 16, -16
    return multiplied(answer, a, b, "ragged").result


@tiled_matmul.case("a row times a column, with `block` left out", tolerance=CLOSE)
def default_tiles(answer: Answer, draw: Draw) -> Tensor:
    return launched(answer, draw(1, 5), draw(5, 1), layout="ragged").result


@triton.jit
def _tile(pointer, rows, columns, shape, strides):
    inside = (rows[:, None] < shape[0]) & (columns[None, :] < shape[1])
    return tl.load(pointer + rows[:, None] * strides[0] + columns[None, :] * strides[1], inside, 0.0)


@triton.jit
def _matmul(a, b, out, m, n, k, a_strides, b_strides, SLIP: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    rows, columns = tl.program_id(0) * BLOCK + lanes, tl.program_id(1) * BLOCK + lanes
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    end = k // BLOCK * BLOCK if SLIP == "drops_last_step" else BLOCK if SLIP == "one_step" else k
    for start in range(0, end, BLOCK):
        inner = lanes if SLIP == "never_advances" else start + lanes
        left, right = _tile(a, rows, inner, (m, k), a_strides), _tile(b, inner, columns, (k, n), b_strides)
        if SLIP == "never_advances":
            left = tl.where(start + lanes[None, :] < k, left, 0.0).to(right.dtype)
        product = left * right if SLIP == "elementwise" else tl.dot(left, right)
        total = product if SLIP == "overwrites_sum" else total + product
    tl.store(out + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


@tiled_matmul.slips(
    elementwise="`*` multiplies two tiles element by element. Their matrix product is `tl.dot`.",
    overwrites_sum="Only the last step along k counts: each product replaces the sum instead of joining it.",
    one_step="Only the first tile along k counts. Loop over all of k.",
    never_advances="Every step of the loop loads the same tiles. Their place along k has to move.",
    drops_last_step="The last, partial step along k is left out. Round the number of steps up, and mask.",
)
def slipped_matmul(slip: str, a: Tensor, b: Tensor, block: int = 64) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    _matmul[triton.cdiv(m, block), triton.cdiv(n, block)](
        a, b, out, m, n, k, a.stride(), b.stride(), slip, block
    )
    return out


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
    inputs = _tile(x, rows, features, (n, width), (width, 1))
    total = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, hidden // BLOCK * BLOCK if SLIP == "drops_last_units" else hidden, BLOCK):
        units = start + lanes
        active = tl.dot(inputs, _tile(up, features, units, (width, hidden), (hidden, 1)))
        offset = tl.load(bias + (lanes if SLIP == "first_biases" else units), units < hidden, 0.0)
        offset = offset[:, None] if SLIP == "bias_along_rows" else offset[None, :]
        if SLIP != "no_bias" and SLIP != "bias_after_relu":
            active += offset
        if SLIP != "no_relu":
            active = tl.maximum(active, 0.0)
        if SLIP == "bias_after_relu":
            active += offset
        down_tile = _tile(down, units, features, (hidden, width), (width, 1))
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
