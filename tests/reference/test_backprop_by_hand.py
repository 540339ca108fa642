import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.reference import backprop_by_hand as by_hand

sizes = st.integers(1, 4)
seeds = st.integers(0, 10**6)


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=4), st.integers(0, 4), seeds)
def test_unbroadcast_is_sum_to_size(axes, added, seed):
    torch.manual_seed(seed)
    grad = torch.randn([size for size, _ in axes])
    shape = tuple(1 if stretched else size for size, stretched in axes[added:])
    assert_close(by_hand.unbroadcast(grad, shape), grad.sum_to_size(shape))


@given(st.lists(sizes, min_size=1, max_size=3), sizes, sizes, seeds)
def test_lookup_backward_follows_autograd(shape, rows, width, seed):
    torch.manual_seed(seed)
    table, ids = torch.randn(rows, width, requires_grad=True), torch.randint(rows, shape)
    grad_out = torch.randn(*shape, width)
    table[ids].backward(grad_out)
    assert_close(by_hand.lookup_backward(grad_out, ids, rows), table.grad)


@given(st.lists(sizes, min_size=1, max_size=3), sizes, sizes, seeds)
def test_linear_backward_follows_autograd(batch, n_in, n_out, seed):
    torch.manual_seed(seed)
    layer, x = nn.Linear(n_in, n_out), torch.randn(*batch, n_in, requires_grad=True)
    grad_out = torch.randn(*batch, n_out)
    expected = torch.autograd.grad(layer(x), (x, layer.weight, layer.bias), grad_out)
    assert_close(by_hand.linear_backward(x, layer.weight, grad_out), expected)


@given(st.lists(sizes, max_size=3), seeds)
def test_numerical_gradient_follows_autograd(shape, seed):
    def f(x):
        return x.tanh().sum().sin()

    torch.manual_seed(seed)
    x = torch.randn(shape)
    assert_close(by_hand.numerical_gradient(f, x), torch.func.grad(f)(x.double()))


@given(sizes, sizes, sizes, sizes, seeds)
def test_mlp_backward_follows_autograd(batch, features, hidden, classes, seed):
    torch.manual_seed(seed)
    first, second = nn.Linear(features, hidden), nn.Linear(hidden, classes)
    x, targets = torch.randn(batch, features), torch.randint(classes, (batch,))
    logits = second(h := (z := first(x)).relu())
    loss = F.cross_entropy(logits, targets)
    weights = {"w1": first.weight, "b1": first.bias, "w2": second.weight, "b2": second.bias}
    tensors = {"logits": logits, "h": h, "z": z, **weights}
    expected = dict(zip(tensors, torch.autograd.grad(loss, list(tensors.values())), strict=True))
    assert_close(by_hand.mlp_backward(x, targets, **weights), (loss, expected))
