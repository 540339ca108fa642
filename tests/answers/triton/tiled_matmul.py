import triton
import triton.language as tl

from tests.answers.variants import PASSES, variants


@triton.jit
def matmul(a, b, out, m, n, k, sa, sb, HOW: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) // tl.cdiv(n, B) * B + tl.arange(0, B)[:, None]
    j = tl.program_id(0) % tl.cdiv(n, B) * B + tl.arange(0, B)[None, :]
    acc = tl.zeros((B, B), tl.float32)
    for s in range(0, k, B):
        c = s + tl.arange(0, B)
        other = None if HOW == "no_other" else 0.0
        left = tl.load(a + (i % m) * sa[0] + c[None, :] * sa[1], mask=c[None, :] < k, other=other)
        right = tl.load(b + c[:, None] * sb[0] + (j % n) * sb[1], mask=c[:, None] < k, other=other)
        acc = tl.dot(left, right, acc, input_precision="ieee")
        if HOW == "half_sum":
            acc = acc.to(out.dtype.element_ty).to(tl.float32)
    ok = (i < m & j) < n if HOW == "no_parentheses" else (i < m) & (j < n)
    if HOW == "joined_by_and":
        ok = i < m and j < n
    tl.store(out + i * n + j, acc, mask=ok)


def launch_matmul(how, a, b, block=64):
    (m, k), n, block = a.shape, b.shape[1], 16 if how == "block_of_16" else block
    out = a.new_empty(m, n)
    strides = ((k, 1), (n, 1)) if how == "no_strides" else (a.stride(), b.stride())
    matmul[(triton.cdiv(m, block) * triton.cdiv(n, block),)](a, b, out, m, n, k, *strides, how, block)
    return out


variants(
    "tiled_matmul",
    launch_matmul,
    flat_grid_and_wrapped_rows=PASSES,
    joined_by_and=PASSES,
    half_sum="sums_in_half",
    no_other="no_other",
    no_parentheses="loose_mask",
    block_of_16="tiny_blocks",
    no_strides="ignores_strides_of_a",
)
