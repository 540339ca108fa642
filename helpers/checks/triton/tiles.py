"""What the two kernels that add up products of tiles share."""

import triton
import triton.language as tl

ROUNDS_THE_SUM = (
    "float16 works for small sums, but not for one that rises to 4,096 and falls back. Near 4,096, "
    "float16 has steps of 4, so the running sum must stay in float32 until the store."
)


@triton.jit
def tile(pointer, rows, columns, shape, strides):
    inside = (rows[:, None] < shape[0]) & (columns[None, :] < shape[1])
    return tl.load(pointer + rows[:, None] * strides[0] + columns[None, :] * strides[1], inside, 0.0)
