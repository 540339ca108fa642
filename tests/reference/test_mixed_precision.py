import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.reference import (
    mixed_precision,
)
from tests.reference.shared import seeds


@given(seeds, st.sampled_from([0.0, 1e-4, 1.0, 9000.0]))
def test_rms_norm(seed, scale):
    torch.manual_seed(seed)
    x = (scale * torch.randn(3, 5)).half()
    assert_close(mixed_precision.rms_norm(x), F.rms_norm(x.double(), (5,), eps=1e-8).half())


@given(st.lists(st.sampled_from([1.0, 1.0, torch.inf, torch.nan]), max_size=12), st.integers(1, 3))
def test_loss_scaler_follows_grad_scaler(slopes, interval):
    ours, theirs = (
        mixed_precision.LossScaler(8.0, interval),
        torch.GradScaler("cpu", 8.0, growth_interval=interval),
    )
    a, b = (torch.ones(1, requires_grad=True) for _ in range(2))
    for slope in slopes:
        a.grad = b.grad = None
        ours.backward((a * slope).sum())
        ours.step(torch.optim.SGD([a], 0.1))
        theirs.scale((b * slope).sum()).backward()
        theirs.step(torch.optim.SGD([b], 0.1))
        theirs.update()
        assert (a.item(), ours.scale) == (b.item(), theirs.get_scale())


def test_master_weights_keep_steps_that_float16_loses():
    model, masters = nn.Linear(1, 1, bias=False).half(), [torch.ones(1, 1, requires_grad=True)]
    for _ in range(100):
        model.weight.grad = torch.full_like(model.weight, 8.0)
        mixed_precision.update_master_weights(model, masters, torch.optim.SGD(masters, 1e-4), 8.0)
    assert model.weight.item() == pytest.approx(0.99, abs=5e-4)
