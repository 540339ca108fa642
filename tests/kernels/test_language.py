import pytest
import torch

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.language import arange  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402

from helpers.kernels import compile_for_gpu, interpreted  # noqa: E402


@triton.jit
def plus(a, b):
    return a + b


@triton.jit
def in_another_form(x, out, n, FORM: tl.constexpr):
    i = tl.arange(0, 4)
    v = tl.load(x + i)
    if FORM == "advance":
        pointer = tl.make_block_ptr(x, (n,), (1,), (0,), (4,), (0,)).advance((2,))
        v = tl.load(pointer, boundary_check=(0,), padding_option="zero")
    elif FORM == "store":
        tl.make_block_ptr(out, (n,), (1,), (0,), (4,), (0,)).store(-v)
        v = tl.load(out + i)
    elif FORM == "min and max":
        v = max(min(v, 3.0), 2.0, v - 0.5)
    elif FORM == "and":
        v = tl.where(i > 0 and i < 3 and n > 0, v, 0.0)
    elif FORM == "or":
        v = tl.where(i == 0 or i == 3, v, 0.0)
    elif FORM == "not":
        v = tl.where(not i < 2, v, 0.0)
    elif FORM == "loop variable":
        for step in range(n):
            v += step.to(tl.float32)
        for step in tl.range(0, n, 2, num_stages=2):
            v += (step * 2).to(tl.float32)
    elif FORM == "condition":
        while tl.condition(tl.sum(v) < 20, disable_licm=True):
            v += 1
    elif FORM == "reduce":
        v = v.associative_scan(0, plus) + v.reduce(0, plus)
    elif FORM == "imported name":
        v += arange(0, 4)
    elif FORM == "libdevice":
        v = libdevice.exp2(v) + libdevice.pow(v, 2.0)
    elif FORM == "methods":
        v = v.reshape(2, 2).trans().reshape(4).abs().cumsum(0).cast(tl.int32).to(v.dtype)
    tl.store(out + i, v)


FORMS = {
    "advance": [3, 4, 0, 0],
    "store": [-1, -2, -3, -4],
    "min and max": [2, 2, 3, 3.5],
    "and": [0, 2, 3, 0],
    "or": [1, 0, 0, 4],
    "not": [0, 0, 3, 4],
    "loop variable": [11, 12, 13, 14],
    "condition": [4, 5, 6, 7],
    "reduce": [11, 13, 16, 20],
    "imported name": [1, 3, 5, 7],
    "libdevice": [3, 8, 17, 32],
    "methods": [1, 4, 6, 10],
}


def launch_in(form):
    out = torch.zeros(4)
    with interpreted() as launches:
        in_another_form[(1,)](torch.arange(1.0, 5.0), out, 4, form)
    return out, launches[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_means_what_it_means_to_the_compiler(form):
    assert launch_in(form)[0].tolist() == FORMS[form]


@pytest.mark.slow
def test_the_compiler_accepts_those_forms():
    compile_for_gpu([launch_in(form)[1] for form in FORMS], front_end_only=True)
