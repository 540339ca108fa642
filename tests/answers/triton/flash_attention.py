import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from tests.answers import wrong
from tests.answers.variants import PASSES, variants


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    n,
    m,
    sq,
    sk,
    sv,
    scale,
    HOW: tl.constexpr,
    C: tl.constexpr,
    B: tl.constexpr,
    W: tl.constexpr,
):
    first, h = tl.program_id(0) * B, tl.program_id(1)
    if HOW == "splits_the_id_wrongly":
        program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        first, h = program % tl.num_programs(0) * B, program % tl.num_programs(1)
    i, c = first + tl.arange(0, B)[:, None], tl.arange(0, W)[None, :]
    Q = tl.load(q + h * sq[0] + i * sq[1] + c * sq[2], mask=i < n, other=0.0)
    peak = tl.full((B,), 0.0 if HOW == "peak_starts_at_zero" else -float("inf"), tl.float32)
    total, acc = tl.zeros((B,), tl.float32), tl.zeros((B, W), tl.float32)
    end = min(m, first + B) if C else m
    for s in range(0, m if HOW == "only_masks_the_future" else end, B):
        j = s + tl.arange(0, B)
        if HOW == "loads_keys_twice":
            tl.load(k + h * sk[0] + j[:, None] * sk[1] + c * sk[2], mask=j[:, None] < end, other=0.0)
        K = tl.load(k + h * sk[0] + j[:, None] * sk[1] + c * sk[2], mask=j[:, None] < end, other=0.0)
        V = tl.load(v + h * sv[0] + j[:, None] * sv[1] + c * sv[2], mask=j[:, None] < end, other=0.0)
        S = tl.where(j[None, :] < m, tl.dot(Q, tl.trans(K)) * scale, -float("inf"))
        unmasked = tl.max(S, axis=1)
        if C:
            S = tl.where(j[None, :] <= i, S, -float("inf"))
        new = tl.maximum(peak, tl.max(S) if HOW == "one_max_a_tile" else tl.max(S, axis=1))
        if HOW == "future_in_the_max":
            new = tl.maximum(new, unmasked)
        if HOW == "padding_in_the_max" and s + B > m:
            new = tl.maximum(new, 0.0)
        P, old = tl.exp2(S - new[:, None]), total * tl.exp2(peak - new)
        total = old + tl.sum(P, axis=1)
        acc = (acc * old[:, None] + tl.dot(P.to(V.dtype), V)) / total[:, None]
        peak = new
    tl.store(out + h * n * W + i * W + c, acc, mask=i < n)


def launch_attention(how, q, k, v, causal=False, block=64):
    (heads, n, w), m = q.shape, k.shape[1]
    out = torch.empty_like(q) if how == "empty_like" else q.new_empty(q.shape)
    if how == "one_giant_block":
        block = triton.next_power_of_2(max(n, m))
    if how == "scores_in_a_buffer":
        scores = q.new_empty(heads, n, m)
    strides = q.stride(), k.stride(), (k if how == "strides_of_k_for_v" else v).stride()
    scale = w**-0.5 * 1.4426950408889634
    attention[triton.cdiv(n, block), heads](q, k, v, out, n, m, *strides, scale, how, causal, block, w)
    return out


variants(
    "flash_attention",
    launch_attention,
    normalised_at_each_step_in_base_two=PASSES,
    peak_starts_at_zero="underflows",
    one_max_a_tile="shared_peak",
    future_in_the_max="high_future_scores",
    padding_in_the_max="low_scores_and_padding",
    splits_the_id_wrongly="programs_overlap",
    empty_like="result_strides",
    strides_of_k_for_v="ignores_strides",
    only_masks_the_future="visits_the_future",
    loads_keys_twice="two_passes",
    one_giant_block="giant_block",
    scores_in_a_buffer="global_buffer",
)


@wrong("flash_attention", "pytorch_call")
def scores_in_pytorch(q, k, v, causal, block):
    return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v


@wrong("flash_attention", "pytorch_call")
def pytorchs_own(q, k, v, causal, block):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
