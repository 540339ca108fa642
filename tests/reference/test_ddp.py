import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DistributedSampler

from helpers import run_ranks
from helpers.reference import (
    ddp,
)
from tests.reference.shared import seeds, sizes


@given(st.integers(1, 30), sizes, seeds, seeds)
def test_shard_indices(n, world_size, epoch, seed):
    for rank in range(world_size):
        sampler = DistributedSampler(range(n), world_size, rank, seed=seed)
        sampler.set_epoch(epoch)
        assert ddp.shard_indices(n, rank, world_size, epoch, seed) == list(sampler)


@pytest.mark.slow
@pytest.mark.parametrize("world_size", [1, 3, 4])
def test_ddp_parts_against_pytorchs(world_size, problem):
    _, all_x, all_y = problem

    def compare(rank):
        torch.manual_seed(rank)
        plain, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)), torch.randn(6, 4)
        official = nn.parallel.DistributedDataParallel(copy.deepcopy(plain))
        ddp.broadcast_state(plain)
        bucketed = ddp.BucketedDDP(copy.deepcopy(plain), 64)
        for model in (official, plain, bucketed):
            model(x).square().sum().backward()
        ddp.average_gradients(plain)
        bucketed.finish()
        for model in (plain, bucketed):
            assert_close([p.grad for p in model.parameters()], [p.grad for p in official.parameters()])
        return ddp.global_accuracy(plain, all_x, all_y), (plain(all_x).argmax(1) == all_y).sum().item() / 11

    assert all(ours == exact for ours, exact in run_ranks(compare, world_size))
