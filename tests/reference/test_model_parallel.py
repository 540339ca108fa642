import copy

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

from helpers import run_ranks
from helpers.gpt import Block
from helpers.reference import model_parallel as reference


@given(st.lists(st.floats(0.1, 10), min_size=1, max_size=6), st.integers(1, 12))
def test_the_bubble_is_that_of_a_step_played_out(times, microbatches):
    free = [0.0] * len(times)
    for stages, part in ((range(len(times)), 1 / 3), (range(len(times))[::-1], 2 / 3)):
        for _ in range(microbatches):
            ready = 0.0
            for stage in stages:
                ready = free[stage] = max(ready, free[stage]) + part * times[stage]
    idle = 1 - microbatches * sum(times) / (len(times) * max(free))
    assert reference.bubble_share(times, microbatches) == pytest.approx(idle, abs=1e-9)


def beside_a_block():
    mesh, rank = init_device_mesh("cpu", (2, 2)), dist.get_rank()
    for axis in (0, 1):
        assert reference.mesh_peers(rank, (2, 2), axis) == dist.get_process_group_ranks(mesh.get_group(axis))
    torch.manual_seed(0)
    block, x, group = Block(8, 4), torch.randn(2, 3, 8, requires_grad=True), mesh.get_group(1)
    for layer in (block.query, block.key, block.value, block.out):
        nn.init.zeros_(layer.bias)

    def cut(tensor, axis=0):
        return tensor.chunk(2, axis)[rank % 2]

    weights = [cut(layer.weight) for layer in (block.query, block.key, block.value)]
    y = x + reference.parallel_attention(
        block.attention_norm(x), *weights, cut(block.out.weight, 1), 4, group
    )
    up, down = (cut(block.up.weight), cut(block.up.bias)), (cut(block.down.weight, 1), block.down.bias)
    y = y + reference.parallel_mlp(block.mlp_norm(y), *up, *down, group)
    return [(z.detach(), *torch.autograd.grad(z.square().sum(), x)) for z in (y, block(x))]


@pytest.mark.slow
def test_the_split_layers_make_the_gpts_block_on_a_real_mesh():
    for ours, theirs in run_ranks(beside_a_block, 4):
        torch.testing.assert_close(ours, theirs)


def beside_one_process():
    torch.manual_seed(0)
    model, x, y = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)), torch.randn(10, 4), torch.randn(10, 2)
    stage = copy.deepcopy(model[dist.get_rank()])
    reference.two_stage_step(stage, x, y, F.mse_loss, 5)
    F.mse_loss(model(x), y).backward()
    return stage.weight.grad, model[dist.get_rank()].weight.grad


@pytest.mark.slow
def test_the_pipeline_gives_the_gradients_of_one_process():
    for ours, theirs in run_ranks(beside_one_process, 2):
        torch.testing.assert_close(ours, theirs)
