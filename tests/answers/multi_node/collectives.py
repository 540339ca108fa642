import torch
import torch.distributed as dist


def gathered(value):
    everyones = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, value)
    return everyones


def reduced(v, op="SUM"):
    t = torch.tensor(v)
    dist.all_reduce(t, getattr(dist.ReduceOp, op))
    return t.item()
