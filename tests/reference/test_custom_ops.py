import ctypes

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import check
from helpers.checks import unavailable
from helpers.checks.custom_ops.column_squares_source import COLUMNS
from helpers.checks.custom_ops.gate_source import GATE
from helpers.checks.custom_ops.monitor import Kernel
from helpers.reference import custom_ops as reference

needs_compiler = pytest.mark.skipif(unavailable("gate_source") is not None, reason="needs a C++ compiler")


def squared_gate(gate, up):
    return (gate.relu().square() * up).contiguous()


@needs_compiler
@pytest.mark.parametrize("n", [0, 1, 8, 15, 32_769, 70_001])
def test_the_gate_kernel_is_pytorchs_formula(n):
    gate, up = torch.randn(2, n)
    out, _ = Kernel(reference.gate_source(), "squared_gate", GATE).run([gate, up], n, n)
    torch.testing.assert_close(out, squared_gate(gate, up))


@needs_compiler
@pytest.mark.parametrize("layout", [lambda x: x, torch.t, lambda x: x[1::2, ::3], lambda x: x[:0]])
def test_the_column_kernel_is_pytorchs_sum(layout):
    x = layout(torch.randn(210, 190))
    kernel = Kernel(reference.column_squares_source(), "column_squares", COLUMNS)
    out, _ = kernel.run([x], x.shape[1], *x.shape, *x.stride())
    torch.testing.assert_close(out, x.square().sum(0), rtol=1e-4, atol=0)


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "mistake"),
    [("out[i] = up[i << 40];", "segfault"), ("out[i] = std::max(up[i], 0);", "does_not_compile")],
)
def test_broken_cpp_is_shown_by_its_own_line(line, mistake):
    source = reference.gate_source().replace("out[i] = open * open * up[i];", line)
    result = check(lambda: source, "gate_source")
    assert result.mistake == mistake
    assert f"line 11 of the C++: {line}" in result.feedback and "/" not in result.feedback


@needs_compiler
@pytest.mark.slow
def test_a_line_is_found_in_a_kernel_that_calls_no_library_function():
    source = reference.column_squares_source().replace("std::max<int64_t>(rows, 1)", "rows")
    result = check(lambda: source, "column_squares_source")
    assert "line 4 of the C++: int64_t grain = 32768 / rows;" in result.feedback


def test_the_launcher_serves_a_kernel_that_really_uses_the_addresses():
    def kernel(*arguments):
        *addresses, n = arguments
        gate, up, out = (np.ctypeslib.as_array((ctypes.c_float * n).from_address(a)) for a in addresses)
        out[:] = np.maximum(gate, 0) ** 2 * up

    gate, up = torch.randn(5, 3).T, torch.randn(5).expand(3, 5)
    torch.testing.assert_close(reference.launch_gate(kernel, gate, up), squared_gate(gate, up))


def test_the_registered_operator_passes_pytorchs_tests():
    op = reference.register_gate("test::gate", squared_gate)
    inputs = tuple(x.T.requires_grad_() for x in torch.linspace(-1, 2, 12).double().roll(2).view(2, 3, 2))
    assert set(torch.library.opcheck(op, inputs).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(op, inputs) and torch.autograd.gradgradcheck(op, inputs)


@given(st.integers(1, 1024), st.integers(1, 255), st.integers(0, 110_000))
def test_occupancy_is_what_placing_blocks_one_by_one_gives(threads, registers, shared):
    warps = len(range(0, threads, 32))
    free, block = np.array([16, 48, 65_536, 102_400]), np.array([1, warps, 32 * warps * registers, shared])
    while (free >= block).all():
        free -= block
    assert reference.occupancy(threads, registers, shared) == (48 - free[1]) / 48
