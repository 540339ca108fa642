import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from tests.answers import right, wrong


@right("global_accuracy")
def accuracy_from_counts(model, x, y):
    share = slice(dist.get_rank(), None, dist.get_world_size())
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y)


@wrong("global_accuracy", "cpu_only")
def accuracy_from_gathered_predictions(model, x, y):
    mine = x.tensor_split(dist.get_world_size())[dist.get_rank()]
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, model(mine).argmax(-1).tolist() if len(mine) else [])
    return (torch.tensor(sum(parts, [])) == y).float().mean().item()


@wrong("global_accuracy", "uneven_shares")
def accuracy_keeps_padding(model, x, y):
    share = list(DistributedSampler(range(len(y)), shuffle=False))
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y)


@wrong("global_accuracy", "idle_rank")
def accuracy_chunk_runs_out_of_pieces(model, x, y):
    share = torch.arange(len(y)).chunk(dist.get_world_size())[dist.get_rank()]
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y)


@wrong("global_accuracy", "one_sample")
def squeezes_the_data(model, x, y):
    share = slice(dist.get_rank(), None, dist.get_world_size())
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y.squeeze())
