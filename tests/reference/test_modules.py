import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.reference import modules

sizes = st.integers(1, 5)
seeds = st.integers(0, 10**6)


def assert_same_layer(ours, theirs, x):
    outputs = [layer(x.requires_grad_()) for layer in (ours, theirs)]
    weights = torch.randn_like(outputs[0])
    assert_close(*outputs)
    assert_close(
        torch.autograd.grad(outputs[0], [x, *ours.parameters()], weights),
        torch.autograd.grad(outputs[1], [x, *theirs.parameters()], weights),
    )


@given(sizes, sizes, st.booleans(), st.lists(sizes, max_size=3), seeds)
def test_linear_stands_in_for_pytorchs(inputs, outputs, bias, leading, seed):
    torch.manual_seed(seed)
    ours, theirs = modules.Linear(inputs, outputs, bias), nn.Linear(inputs, outputs, bias)
    ours.load_state_dict(theirs.state_dict())
    assert_same_layer(ours.double(), theirs.double(), torch.randn(*leading, inputs).double())


def test_linear_starts_like_pytorchs():
    torch.manual_seed(0)
    levels = torch.linspace(0, 1, 11)
    for pair in zip(modules.Linear(7, 20_000).parameters(), nn.Linear(7, 20_000).parameters(), strict=True):
        assert_close(*(values.quantile(levels) for values in pair), atol=0.015, rtol=0)


@given(st.sampled_from([0.0, 0.1, 0.5, 0.9, 1.0]), st.sampled_from([torch.float32, torch.bfloat16]), seeds)
def test_dropout_has_the_values_and_the_rate_of_pytorchs(p, dtype, seed):
    torch.manual_seed(seed)
    x = torch.ones(20_000, dtype=dtype)
    ours, theirs = modules.Dropout(p)(x), nn.Dropout(p)(x)
    assert_close(ours.unique(), theirs.unique())
    assert (ours == 0).float().mean() == pytest.approx(p, abs=0.02)
    assert torch.equal(modules.Dropout(p).eval()(x), x)


@given(sizes, st.lists(sizes, max_size=3), st.floats(0, 1), st.sampled_from([1e-5, 0.1]), seeds)
def test_batch_norm_follows_pytorchs(channels, space, momentum, eps, seed):
    torch.manual_seed(seed)
    kind = [nn.BatchNorm1d, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d][len(space)]
    ours, theirs = (cls(channels, momentum=momentum, eps=eps).double() for cls in (modules.BatchNorm, kind))
    for name in ("weight", "bias"):
        getattr(ours, name).data = getattr(theirs, name).data.normal_()
    for training in (True, True, False):
        x = torch.randn(3, channels, *space).double()
        assert_same_layer(ours.train(training), theirs.train(training), x)
        assert_close([ours.running_mean, ours.running_var], [theirs.running_mean, theirs.running_var])


def test_batch_norm_refuses_what_pytorchs_does():
    for layer in (modules.BatchNorm(3), nn.BatchNorm1d(3)):
        with pytest.raises(ValueError):
            layer(torch.ones(1, 3))


@given(sizes, sizes, seeds)
def test_the_stack_is_all_in_its_state_dict_and_all_of_it_learns(width, depth, seed):
    torch.manual_seed(seed)
    source, target = (modules.ResidualStack(torch.randn(width), depth).eval() for _ in range(2))
    target.load_state_dict(source.state_dict())
    x = torch.randn(6, width)
    assert torch.equal(source(x), target(x))
    assert len(torch.autograd.grad(source(x).sum(), list(source.parameters()))) == 2 * depth + 3


@given(sizes, sizes, seeds)
def test_the_tied_table_gets_the_gradients_of_two_untied_ones(words, width, seed):
    torch.manual_seed(seed)
    tied, ids = modules.TiedLanguageModel(words, width, nn.Tanh()), torch.randint(words, (2, 3))
    (table,) = tied.parameters()
    first, last = (table.detach().clone().requires_grad_() for _ in range(2))
    scores = [tied(ids), first[ids].tanh() @ last.T]
    assert_close(*scores)
    (scores[0].square() + scores[1].square()).sum().backward()
    assert_close(table.grad, first.grad + last.grad)
