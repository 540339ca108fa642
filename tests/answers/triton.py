"""Each exercise has one kernel here, and `HOW` names the way in which an answer departs from it."""

from functools import partial, update_wrapper

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from tests.answers import right, wrong


def variants(exercise, rights, **wrongs):
    """Register the launcher once for each `how`. A keyword's value is the mistake that it should be given."""

    def add(launcher):
        for how in [*rights, *wrongs]:
            answer = update_wrapper(partial(launcher, how), launcher)
            answer.__name__ = how
            (wrong(exercise, wrongs[how]) if how in wrongs else right(exercise))(answer)
        return launcher

    return add


@triton.jit
def add(x, y, out, n, xs, ys, HOW: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    if HOW == "interleaved":
        i = tl.program_id(0) + tl.num_programs(0) * tl.arange(0, B)
    if HOW == "id_not_times_block":
        i = tl.program_id(0) + tl.arange(0, B)
    ok = i <= n if HOW == "mask_off_by_one" else i < n
    left = tl.load(x + i * xs) if HOW == "unmasked_load" else tl.load(x + i * xs, mask=ok)
    total = left + tl.load(y + i * ys, mask=ok)
    if HOW == "unmasked_store":
        tl.store(out + i, total)
    elif HOW != "no_store":
        tl.store(out + i, total, mask=ok)


@variants(
    "vector_add",
    ["interleaved"],
    no_strides="ignores_strides",
    floor="unwritten_elements",
    unmasked_load="missing_mask",
    unmasked_store="missing_mask",
    mask_off_by_one="loose_mask",
    id_not_times_block="programs_overlap",
    no_store="nothing_stored",
    tuple_stride="tuple_for_a_number",
    block_of_16="tiny_blocks",
    fixed_block="giant_block",
    cpu_out="default_device",
    contiguous="copies",
    no_grid="launch_without_grid",
)
def launch_add(how, x, y, block=1024):
    if how == "contiguous":
        x, y = x.contiguous(), y.contiguous()
    n, block = len(x), {"block_of_16": 16, "fixed_block": 1024}.get(how, block)
    out = torch.empty(n) if how == "cpu_out" else torch.zeros(n, device=x.device)
    strides = {"no_strides": (1, 1), "tuple_stride": (x.stride(), y.stride())}.get(how)
    programs = n // block if how == "floor" else triton.cdiv(n, block)
    kernel = add if how == "no_grid" else add[(programs,)]
    kernel(x, y, out, n, *(strides or (x.stride(0), y.stride(0))), how, block)
    return out


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 4)], key=["n"])
@triton.jit
def add_by_block_pointers(x, y, out, n, xs, ys, B: tl.constexpr):
    start = (tl.program_id(0) * B,)
    left = tl.load(tl.make_block_ptr(x, (n,), (xs,), start, (B,), (0,)), boundary_check=(0,))
    right = tl.load(tl.make_block_ptr(y, (n,), (ys,), start, (B,), (0,)), boundary_check=(0,))
    tl.store(tl.make_block_ptr(out, (n,), (1,), start, (B,), (0,)), left + right, boundary_check=(0,))


@right("vector_add")
def tuned_block_pointers(x, y, block=1024):
    out, n = torch.empty_like(x), len(x)
    add_by_block_pointers[lambda meta: (triton.cdiv(n, meta["B"]),)](
        x, y, out, n, *x.stride(), *y.stride(), B=block
    )
    return out


@triton.jit
def add_by_advancing(x, y, out, n, xs, ys, B: tl.constexpr):
    start = (tl.program_id(0) * B,)
    left = tl.make_block_ptr(x, (n,), (xs,), (0,), (B,), (0,)).advance(start)
    right = tl.advance(tl.make_block_ptr(y, (n,), (ys,), (0,), (B,), (0,)), start)
    total = tl.load(left, boundary_check=(0,)) + tl.load(right, boundary_check=(0,))
    tl.make_block_ptr(out, (n,), (1,), start, (B,), (0,)).store(total, boundary_check=(0,))


@right("vector_add")
def advanced_block_pointers(x, y, block=1024):
    out, n = x.new_empty(len(x)), len(x)
    add_by_advancing[(triton.cdiv(n, block),)](x, y, out, n, *x.stride(), *y.stride(), block)
    return out


@wrong("vector_add")
def block_has_no_default(x, y, block):
    return launch_add("plain", x, y, block)


@triton.jit
def block_is_a_variable(out, B):
    tl.store(out + tl.arange(0, B), 0.0)


@wrong("vector_add", "not_constexpr")
def no_constexpr(x, y, block):
    block_is_a_variable[(1,)](torch.empty_like(x), block)


@wrong("vector_add", "pytorch_call")
def plus(x, y, block):
    return x + y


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


@variants(
    "row_softmax",
    ["logsumexp"],
    no_max="overflows",
    pads_with_lowest_score="underflows",
    empty_like="result_strides",
    block_is_width="not_a_power_of_two",
    fixed_block="unwritten_elements",
    reload="loads_twice",
    row_stride_only="ignores_column_stride",
)
def launch_softmax(how, x):
    (n, w), out = x.shape, torch.empty_like(x) if how == "empty_like" else x.new_empty(x.shape)
    block = {"block_is_width": w, "fixed_block": 1024}.get(how, triton.next_power_of_2(w))
    strides = (x.stride(0), 1) if how == "row_stride_only" else x.stride()
    softmax[(triton.cdiv(n, 2),)](x, out, n, w, strides, how, block)
    return out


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


@variants(
    "tiled_matmul",
    ["flat_grid_and_wrapped_rows", "joined_by_and"],
    half_sum="sums_in_half",
    no_other="no_other",
    no_parentheses="loose_mask",
    block_of_16="tiny_blocks",
    no_strides="ignores_strides_of_a",
)
def launch_matmul(how, a, b, block=64):
    (m, k), n, block = a.shape, b.shape[1], 16 if how == "block_of_16" else block
    out = a.new_empty(m, n)
    strides = ((k, 1), (n, 1)) if how == "no_strides" else (a.stride(), b.stride())
    matmul[(triton.cdiv(m, block) * triton.cdiv(n, block),)](a, b, out, m, n, k, *strides, how, block)
    return out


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


@variants(
    "fused_mlp",
    ["transposed_and_reloading_x"],
    no_cast="dot_of_mixed_dtypes",
    always_half="always_half",
    bias_without_other="no_other",
    half_sum="rounds_the_sum",
    hidden_buffer="global_buffer",
)
def launch_mlp(how, x, up, bias, down, block=32):
    (n, w), out = x.shape, torch.empty_like(x)
    if how == "hidden_buffer":
        hidden = x.new_empty(n, len(bias))
    padded = max(16, triton.next_power_of_2(w))
    mlp[(triton.cdiv(n, block),)](x, up, bias, down, out, n, w, len(bias), how, block, padded)
    return out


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


@variants(
    "flash_attention",
    ["normalised_at_each_step_in_base_two"],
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


@wrong("flash_attention", "pytorch_call")
def scores_in_pytorch(q, k, v, causal, block):
    return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v


@wrong("flash_attention", "pytorch_call")
def pytorchs_own(q, k, v, causal, block):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
