import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from helpers.reference import custom_autograd as custom

shapes = st.lists(st.integers(1, 3), max_size=3)
seeds = st.integers(0, 10**6)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(custom.LeanReLU, torch.relu), (custom.LeanSigmoid, torch.sigmoid)]
)
@given(shapes, st.sampled_from([0.0, 1.0, 300.0]), seeds)
def test_the_lean_functions_follow_pytorch(ours, theirs, shape, scale, seed):
    torch.manual_seed(seed)
    x, grad_out = (scale * torch.randn(shape)).requires_grad_(), torch.randn(shape)
    assert_close(*((f(x), torch.autograd.grad(f(x), x, grad_out)) for f in (ours.apply, theirs)))


def test_the_sigmoid_has_a_second_derivative():
    assert gradgradcheck(custom.LeanSigmoid.apply, torch.linspace(-3, 3, 5).double().requires_grad_())


@given(shapes, st.floats(-3, 3), seeds)
def test_the_gate_passes_gradcheck(shape, sharpness, seed):
    torch.manual_seed(seed)
    x, gate = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert_close(custom.TanhGate.apply(x, gate, sharpness), x * torch.tanh(sharpness * gate))
    assert gradcheck(custom.TanhGate.apply, (x, gate, sharpness), fast_mode=True)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1))
def test_straight_through_round_is_exact_both_ways(values):
    x, grad_out = torch.tensor(values, requires_grad=True), torch.tensor(values[::-1])
    rounded = custom.straight_through_round(x)
    assert torch.equal(rounded, x.round())
    assert torch.equal(torch.autograd.grad(rounded, x, grad_out)[0], grad_out)


@given(st.integers(1, 4), seeds)
def test_the_penalty_on_a_linear_critic_has_a_closed_form(batch, seed):
    torch.manual_seed(seed)
    weight = torch.randn(2, 3, requires_grad=True)
    penalty = custom.gradient_penalty(lambda x: (x * weight).sum((1, 2)), torch.randn(batch, 2, 3))
    assert_close(*((p, torch.autograd.grad(p, weight)) for p in (penalty, (weight.norm() - 1) ** 2)))


@given(st.integers(1, 5), seeds)
def test_per_sample_gradients_equal_a_loop(batch, seed):
    def loss_fn(weights, x, y):
        return F.cross_entropy(x @ weights["w"], y)

    torch.manual_seed(seed)
    weights = {"w": torch.randn(3, 4, requires_grad=True)}
    x, y = torch.randn(batch, 3), torch.randint(4, (batch,))
    each = [torch.autograd.grad(loss_fn(weights, x[[i]], y[[i]]), weights["w"])[0] for i in range(batch)]
    assert_close(custom.per_sample_gradients(loss_fn, weights, x, y), {"w": torch.stack(each)})
