"""The checks on ranks compare with one process already. Here the references meet PyTorch's own FSDP."""

import copy

import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from helpers import run_ranks
from helpers.reference import fsdp as reference


@given(st.integers(1, 1000), st.integers(0, 3), st.integers(1, 20_000))
def test_ranks_to_fit_is_the_first_count_that_fits(parameters, stage, budget):
    def fits(n):
        weights, gradients, state = (n if stage < 3 else 1), (n if stage < 2 else 1), (n if stage < 1 else 1)
        return parameters * (4 * weights + 4 * gradients + 8 * state) <= budget * n

    n = reference.ranks_to_fit(parameters, stage, budget)
    assert not fits(10**9) if n is None else fits(n) and (n == 1 or not fits(n - 1))


def beside_fsdp():
    torch.manual_seed(0)
    plain = nn.Linear(5, 6, bias=False)
    theirs = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)))
    shard = theirs.weight.to_local().detach().clone().requires_grad_()
    x = torch.randn(2, 4, 5)[dist.get_rank()]
    for output in (theirs(x), plain(x), reference.GatheredLinear.apply(x, shard)):
        output.square().sum().backward()
    torch.testing.assert_close(shard.grad, theirs.weight.grad.to_local())
    torch.optim.AdamW(theirs.parameters(), lr=0.1).step()
    reference.ShardedOptimizer(plain.parameters(), torch.optim.AdamW, lr=0.1).step()
    return plain.weight.detach(), theirs.weight.full_tensor().detach()


@pytest.mark.slow
def test_the_stages_by_hand_agree_with_fully_shard():
    for ours, theirs in run_ranks(beside_fsdp, 2):
        torch.testing.assert_close(ours, theirs)
