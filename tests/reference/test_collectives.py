import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from helpers import run_ranks
from helpers.reference import (
    collectives,
)


@pytest.mark.slow
@pytest.mark.parametrize("world_size", [1, 3, 4])
def test_collectives_against_pytorchs(world_size):
    def compare(rank):
        torch.manual_seed(rank)
        for size in (0, 2, 13):
            mine, everyones = torch.randn(size, 3), [None] * world_size
            dist.all_gather_object(everyones, mine)
            assert_close(collectives.pass_right(mine), everyones[rank - 1])
            uneven = torch.cat([rows[:r] for r, rows in enumerate(everyones)])
            assert_close(collectives.gather_uneven(mine[:rank]), uneven)
            collectives.ring_all_reduce(total := mine.clone())
            assert_close(total, sum(everyones))
            collectives.tree_broadcast(mine, world_size // 2)
            assert_close(mine, everyones[world_size // 2])
        return rank

    assert run_ranks(compare, world_size) == list(range(world_size))
