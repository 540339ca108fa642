import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, optim
from torch.optim import lr_scheduler
from torch.testing import assert_close

from helpers.reference import optimizers

seeds = st.integers(0, 10**6)
rates = st.floats(0.001, 0.5)
shares = st.sampled_from([0.0, 0.3, 0.9, 0.999])
epsilons = st.sampled_from([1e-8, 0.1])
SETTINGS = {
    "SGD": {"lr": rates, "momentum": shares, "weight_decay": shares},
    "Adagrad": {"lr": rates, "eps": epsilons},
    "AdamW": {"lr": rates, "betas": st.tuples(shares, shares), "eps": epsilons, "weight_decay": shares},
}


def trajectory(kind, defaults, own, seed, reload_at=None):
    torch.manual_seed(seed)
    weights = [nn.Parameter(torch.randn(shape).double()) for shape in [(3,), (2, 4), ()]]
    optimizer = kind([{"params": weights[:2]}, {"params": weights[2:], **own}], **defaults)
    for step in range(6):
        if step == reload_at:
            saved = copy.deepcopy(optimizer.state_dict())
            optimizer = kind([{"params": weights[:2]}, {"params": weights[2:]}], lr=1.0)
            optimizer.load_state_dict(saved)
        for weight in weights:
            weight.grad = torch.randn_like(weight) if torch.rand(()) < 0.7 else None
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.8
        yield [weight.detach().clone() for weight in weights]


@pytest.mark.parametrize("name", SETTINGS)
@given(st.data(), seeds)
def test_an_optimizer_follows_pytorchs_also_across_a_reload(name, data, seed):
    defaults, own = (data.draw(st.fixed_dictionaries(SETTINGS[name])) for _ in range(2))
    ours = list(trajectory(getattr(optimizers, name), defaults, own, seed, reload_at=3))
    assert_close(ours, list(trajectory(getattr(optim, name), defaults, own, seed)))


@given(st.lists(st.lists(st.integers(1, 4), max_size=3), max_size=4), st.floats(0.01, 10), seeds)
def test_clipping_equals_pytorchs(shapes, max_norm, seed):
    results = []
    for clip in (optimizers.clip_grad_norm, nn.utils.clip_grad_norm_):
        torch.manual_seed(seed)
        weights = [nn.Parameter(torch.randn(shape)) for shape in [*shapes, (2,)]]
        for weight in weights[:-1]:
            weight.grad = torch.randn_like(weight)
        results.append([float(clip(iter(weights), max_norm)), *(weight.grad for weight in weights[:-1])])
    assert_close(*results, atol=1e-4, rtol=1e-4)


@given(st.integers(1, 10), st.integers(1, 20), rates, st.floats(0, 1))
def test_the_schedule_equals_two_of_pytorchs_in_a_row(warmup, descent, max_lr, floor):
    optimizer = optim.SGD([nn.Parameter(torch.ones(1))], lr=max_lr)
    phases = [
        lr_scheduler.LinearLR(optimizer, start_factor=1e-12, total_iters=warmup),
        lr_scheduler.CosineAnnealingLR(optimizer, descent, eta_min=floor * max_lr),
    ]
    scheduler = lr_scheduler.SequentialLR(optimizer, phases, [warmup])
    settings = (warmup + descent, warmup, max_lr, floor * max_lr)
    for step in range(warmup + descent + 1):
        assert optimizers.warmup_cosine(step, *settings) == pytest.approx(
            scheduler.get_last_lr()[0], abs=1e-9
        )
        optimizer.step()
        scheduler.step()
    assert optimizers.warmup_cosine(99, *settings) == pytest.approx(floor * max_lr)
    assert optimizers.warmup_cosine(0, descent, 0, max_lr) == max_lr
