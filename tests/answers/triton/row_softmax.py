import torch
import triton
import triton.language as tl

from tests.answers.variants import PASSES, variants


@triton.jit
def softmax(x, out, n, w, s, HOW: tl.constexpr, B: tl.constexpr):
    r, c = tl.program_id(0) * 2 + tl.arange(0, 2)[:, None], tl.arange(0, B)[None, :]
    ok = (c < w) & (r < n)
    padding = -10_000.0 if HOW == "pads_with_lowest_score" else -float("inf")
    z = tl.load(x + r * s[0] + c * s[1], mask=ok, other=padding)
    peak = z.max(1, keep_dims=True)
    if HOW == "reload":
        z = tl.load(x + r * s[0] + c * s[1], mask=ok, other=-float("inf"))
    e = tl.exp(z) if HOW == "no_max" else tl.exp(z - peak)
    total = e.sum(1, keep_dims=True)
    tl.store(out + r * w + c, tl.exp(z - (peak + tl.log(total))) if HOW == "logsumexp" else e / total, ok)


def launch_softmax(how, x):
    (n, w), out = x.shape, torch.empty_like(x) if how == "empty_like" else x.new_empty(x.shape)
    block = {"block_is_width": w, "fixed_block": 1024}.get(how, triton.next_power_of_2(w))
    strides = (x.stride(0), 1) if how == "row_stride_only" else x.stride()
    softmax[(triton.cdiv(n, 2),)](x, out, n, w, strides, how, block)
    return out


variants(
    "row_softmax",
    launch_softmax,
    logsumexp=PASSES,
    no_max="overflows",
    pads_with_lowest_score="underflows",
    empty_like="result_strides",
    block_is_width="not_a_power_of_two",
    fixed_block="unwritten_elements",
    reload="loads_twice",
    row_stride_only="ignores_column_stride",
)
