import torch
import triton
import triton.language as tl

from tests.answers.variants import PASSES, variants


@triton.jit
def mlp(x, up, bias, down, out, n, w, h, HOW: tl.constexpr, B: tl.constexpr, W: tl.constexpr):
    i, c = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, W)
    ok = (i < n) & (c[None, :] < w)
    acc = tl.zeros((B, W), tl.float32)
    for s in range(0, h, B):
        j = s + tl.arange(0, B)
        X = tl.load(x + i * w + c[None, :], mask=ok, other=0.0)
        U = tl.load(up + c[:, None] * h + j[None, :], mask=(c[:, None] < w) & (j[None, :] < h), other=0.0)
        b = tl.load(bias + j, mask=j < h, other=None if HOW == "bias_without_other" else 0.0)
        D = tl.load(down + j[:, None] * w + c[None, :], mask=(j[:, None] < h) & (c[None, :] < w), other=0.0)
        H = tl.maximum(tl.dot(X, U) + b[None, :], 0.0)
        if HOW == "no_cast":
            acc += tl.dot(H, D)
        elif HOW == "always_half":
            acc += tl.dot(H.to(tl.float16), D.to(tl.float16))
        else:
            acc += tl.trans(tl.dot(tl.trans(D).to(tl.float32), tl.trans(H)))
        if HOW == "half_sum":
            acc = acc.to(D.dtype).to(tl.float32)
    tl.store(out + i * w + c[None, :], acc, mask=ok)


def launch_mlp(how, x, up, bias, down, block=32):
    (n, w), out = x.shape, torch.empty_like(x)
    if how == "hidden_buffer":
        hidden = x.new_empty(n, len(bias))
    padded = max(16, triton.next_power_of_2(w))
    mlp[(triton.cdiv(n, block),)](x, up, bias, down, out, n, w, len(bias), how, block, padded)
    return out


variants(
    "fused_mlp",
    launch_mlp,
    transposed_and_reloading_x=PASSES,
    no_cast="dot_of_mixed_dtypes",
    always_half="always_half",
    bias_without_other="no_other",
    half_sum="rounds_the_sum",
    hidden_buffer="global_buffer",
)
