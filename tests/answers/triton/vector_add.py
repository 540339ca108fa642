import torch
import triton
import triton.language as tl

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variants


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


variants(
    "vector_add",
    launch_add,
    interleaved=PASSES,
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
    cpu_out="cpu_only",
    contiguous="copies",
    no_grid="launch_without_grid",
)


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
