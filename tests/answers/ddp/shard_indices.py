import itertools
import math

import torch

from tests.answers import right, wrong


@right("shard_indices")
def shard_by_modulo(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@right("shard_indices")
def shard_by_tensor_column(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch))
    rows = -(-n // world_size)
    return order.repeat(world_size)[: rows * world_size].view(rows, world_size)[:, rank].tolist()


@right("shard_indices")
def shard_by_cycle(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    return list(itertools.islice(itertools.cycle(order), rank, n + -n % world_size, world_size))


@right("shard_indices")
def shard_with_forked_rng(n, rank, world_size, epoch, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed + epoch)
        order = torch.randperm(n).tolist()
    while len(order) % world_size:
        order.append(order[len(order) - n])
    return order[rank::world_size]


@wrong("shard_indices", "pads_once")
def shard_pads_only_once(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    order += order[: -n % world_size]
    return order[rank::world_size]


@wrong("shard_indices", "no_padding")
def shard_never_pads(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    return order[rank::world_size]


@wrong("shard_indices", "always_pads")
def shard_pads_full_round_when_divisible(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    total = n + world_size - n % world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@wrong("shard_indices", "contiguous_blocks")
def shard_in_contiguous_blocks(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    k = math.ceil(n / world_size)
    return (order * world_size)[rank * k : (rank + 1) * k]


@wrong("shard_indices", "touches_global_state")
def shard_seeds_global_rng(n, rank, world_size, epoch, seed=0):
    torch.manual_seed(seed + epoch)
    order = torch.randperm(n).tolist()
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@wrong("shard_indices", "ignores_epoch")
def shard_ignores_epoch(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed)).tolist()
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@wrong("shard_indices", "ignores_seed")
def shard_ignores_seed(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(epoch)).tolist()
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@wrong("shard_indices", "seeds_by_rank")
def shard_adds_rank_to_seed(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch + rank)).tolist()
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]


@wrong("shard_indices", "pads_with_last")
def shard_pads_with_last_index(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch)).tolist()
    order += [order[-1]] * (-n % world_size)
    return order[rank::world_size]


@wrong("shard_indices", "returns_tensor")
def shard_returns_list_of_tensors(n, rank, world_size, epoch, seed=0):
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed + epoch))
    total = math.ceil(n / world_size) * world_size
    return [order[i % n] for i in range(rank, total, world_size)]
