import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard

from helpers import run_ranks
from helpers.grading.probes import Traffic
from helpers.grading.sharded import RankBytes, bytes_sent


def test_a_storage_counts_at_its_present_size_and_meta_not_at_all():
    with RankBytes() as memory:
        kept = torch.zeros(100), torch.zeros(10), torch.zeros(1000, device="meta")
        kept[0].untyped_storage().resize_(0)
    assert (memory.peak, memory.now) == (440, 40)


def counted():
    mesh = init_device_mesh("cpu", (2,))
    with RankBytes() as memory, Traffic() as traffic:
        mine = torch.full((10,), dist.get_rank() + 1.0)
        pieces = [torch.empty(10), torch.empty(10)]
        dist.all_gather(pieces, mine)
        dist.reduce_scatter(mine, pieces)
        dist.all_reduce(mine, async_op=True).wait()
        del pieces
        after_collectives = memory.now
        doubled = DTensor.from_local(mine, mesh, [Shard(0)]) * 2
    with Traffic() as functional:
        DTensor.from_local(torch.ones(3, requires_grad=True), mesh, [Partial()]).full_tensor()
    sent = [bytes_sent([message], 2) for message in traffic.messages]
    return doubled.to_local()[0].item(), after_collectives, memory.now, sent, len(functional.messages)


@pytest.mark.slow
def test_collectives_still_work_and_leave_nothing_behind():
    assert run_ranks(counted, 2) == [(12.0, 40, 80, [40, 40, 40], 1)] * 2
