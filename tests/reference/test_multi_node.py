import pickle

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from helpers import run_ranks
from helpers.ranks.worker import shared_folder
from helpers.reference import multi_node as reference

pytestmark = pytest.mark.slow


def new_run():
    torch.manual_seed(0)
    model = nn.Linear(4, 3)
    return model, torch.optim.AdamW(model.parameters(), lr=0.1)


def batch(step, rank):
    generator = torch.Generator().manual_seed(10 * step + rank)
    return torch.randn(5, 4, generator=generator), torch.randint(3, (5,), generator=generator)


def in_one_process(*ranks_by_step):
    model, optimizer = new_run()
    for step, ranks in enumerate(ranks_by_step):
        x, y = map(torch.cat, zip(*(batch(step, rank) for rank in ranks), strict=True))
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model.state_dict()


def out_of_memory(*_):
    raise torch.OutOfMemoryError


def everything_on_a_rank(rank):
    seen = {"means": reference.mean_metrics([{"a": 1.0}, {"b": 0.0, "a": 2.0}, {"b": 5.0}][rank])}

    model, optimizer = new_run()
    stream = (batch(step, rank) for step in range([4, 2, 3][rank]))
    seen["stream"] = (
        reference.train_on_stream(DistributedDataParallel(model), optimizer, stream),
        model.state_dict(),
    )

    model, optimizer = new_run()
    if rank == 1:
        model.register_forward_hook(out_of_memory)
    seen["oom"] = reference.step_despite_oom(model, optimizer, *batch(0, rank)), model.state_dict()

    model, optimizer = new_run()
    path = shared_folder() / f"disk_{rank}.pt"
    for step in range([0, 2, 1][rank]):
        optimizer.zero_grad()
        F.cross_entropy(model(batch(step, 0)[0]), batch(step, 0)[1]).backward()
        optimizer.step()
        torch.save({"step": step + 1, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
    model, optimizer = new_run()
    step = reference.resume_from_newest(model, optimizer, path)
    reference.step_despite_oom(model, optimizer, *batch(step, rank))
    seen["resumed"] = step, model.state_dict()

    seen["loaded"] = reference.load_on_every_node(
        shared_folder() / "data.pt", lambda to: torch.save(torch.tensor([rank]), to)
    )
    seen["record"] = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())["entries"]
    dist.barrier()
    return seen


@pytest.fixture(scope="module")
def seen():
    return run_ranks(everything_on_a_rank, 3)


@pytest.mark.parametrize(
    ("key", "returned", "ranks_by_step"),
    [("stream", 2, [[0, 1, 2]] * 2), ("oom", 2, [[0, 2]]), ("resumed", 2, [[0], [0], [0, 1, 2]])],
)
def test_every_rank_ends_where_one_process_would(seen, key, returned, ranks_by_step):
    for on_rank in seen:
        assert on_rank[key][0] == returned
        torch.testing.assert_close(on_rank[key][1], in_one_process(*ranks_by_step))


def test_every_rank_gets_the_same_metrics_and_the_same_file(seen):
    assert [(s["means"], s["loaded"].tolist()) for s in seen] == [({"a": 1.5, "b": 2.5}, [0])] * 3


def test_culprits_in_pytorch_s_own_flight_records(seen):
    records = [on_rank["record"] for on_rank in seen]
    assert reference.find_culprits(records) is None
    cut = [records[0][3:], records[1][:-2], records[2]]
    assert reference.find_culprits(cut) == (records[0][-2]["collective_seq_id"], [1])
