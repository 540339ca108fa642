import itertools
import math
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DistributedSampler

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


@right("broadcast_state")
def broadcast_each_tensor(model):
    for t in [*model.parameters(), *model.buffers()]:
        dist.broadcast(t.detach(), src=0)


@right("broadcast_state")
def broadcast_as_objects(model):
    tensors = [*model.parameters(), *model.buffers()]
    box = [[t.detach().clone() for t in tensors]]
    dist.broadcast_object_list(box, src=0)
    with torch.no_grad():
        for t, value in zip(tensors, box[0]):
            t.copy_(value)


@wrong("broadcast_state", "skips_buffers")
def broadcast_misses_nonpersistent_buffers(model):
    for t in model.state_dict().values():
        dist.broadcast(t, src=0)


@wrong("broadcast_state", "skips_buffers")
def broadcast_flat_rounds_integer_buffers(model):
    tensors = [*model.parameters(), *model.buffers()]
    flat = torch.cat([t.detach().flatten() for t in tensors])
    dist.broadcast(flat, src=0)
    for t, part in zip(tensors, flat.split([t.numel() for t in tensors])):
        t.data.copy_(part.view_as(t))


@right("average_gradients")
def average_each_in_place(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)
            p.grad /= n


@right("average_gradients")
def average_by_gather(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            parts = [torch.empty_like(p.grad) for _ in range(n)]
            dist.all_gather(parts, p.grad)
            p.grad = torch.stack(parts).mean(0)


@right("average_gradients")
def average_async(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    for request in [dist.all_reduce(g.div_(dist.get_world_size()), async_op=True) for g in grads]:
        request.wait()


@right("average_gradients")
def average_flat_in_double(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    flat = torch.cat([g.flatten().double() for g in grads])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for g, part in zip(grads, flat.split([g.numel() for g in grads])):
        g.copy_(part.view_as(g))


@wrong("average_gradients", "double_gradients")
def average_flat_in_float32_loses_precision(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    flat = torch.cat([g.flatten().float() for g in grads])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for g, part in zip(grads, flat.split([g.numel() for g in grads])):
        g.copy_(part.view_as(g))


@wrong("average_gradients", "sums")
def average_only_sums(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)


@wrong("average_gradients", "divides_by_two")
def average_divides_by_two(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)
            p.grad /= 2


@wrong("average_gradients", "sums")
def average_divides_a_local_name(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            g = p.grad
            dist.all_reduce(g)
            g = g / n


@wrong("average_gradients", "unchanged")
def average_reduces_a_temporary(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad / n)


@wrong("average_gradients", "only_rank_0")
def average_only_on_rank_zero(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.reduce(p.grad, dst=0)
            p.grad /= n


@wrong("average_gradients", "changes_weights")
def average_weights_instead(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.data)
            p.data /= n


@wrong("average_gradients", "never_waits")
def average_never_waits(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            p.grad /= n
            dist.all_reduce(p.grad, async_op=True)


@wrong("average_gradients", "frozen_layer")
def average_gives_frozen_zeros(model):
    for p in model.parameters():
        if p.grad is None:
            p.grad = torch.zeros_like(p)
        dist.all_reduce(p.grad)
        p.grad /= dist.get_world_size()


@wrong("average_gradients", "unmatched_call")
def average_skips_locally_zero_gradients(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None and p.grad.any():
            dist.all_reduce(p.grad)
            p.grad /= n


@right("global_accuracy")
def accuracy_from_counts(model, x, y):
    share = slice(dist.get_rank(), None, dist.get_world_size())
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y)


@right("global_accuracy")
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


@right("BucketedDDP")
class CountingBuckets(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@right("BucketedDDP")
class MultiGradHookFutures(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.net, self.jobs = module, []
        todo = [p for p in module.parameters() if p.requires_grad]
        while todo:
            group = [todo.pop()]
            while todo and sum(p.nbytes for p in group) + todo[-1].nbytes <= bucket_bytes:
                group.append(todo.pop())
            torch.autograd.graph.register_multi_grad_hook(group, partial(self.send, group))

    def send(self, group, grads):
        flat = torch.cat([g.reshape(-1) for g in grads]) / dist.get_world_size()
        self.jobs.append((group, dist.all_reduce(flat, async_op=True).get_future()))

    def forward(self, *args, **kwargs):
        return self.net(*args, **kwargs)

    def finish(self):
        while self.jobs:
            group, future = self.jobs.pop()
            for p, part in zip(group, future.wait()[0].split([p.numel() for p in group])):
                p.grad = part.view_as(p)


@wrong("BucketedDDP", "stale_state")
class NeverResetsCounts(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []


@wrong("BucketedDDP", "keeps_requests")
class NeverClearsPending(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "wrong_buckets")
class SplitsAtExactFit(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes >= bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "assumes_order")
class FiresOnLastParameter(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if parameter is bucket[-1]:
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "waits_too_late")
class DividesBeforeWaiting(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            flat /= dist.get_world_size()
            request.wait()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "waits_in_hook")
class WaitsInHook(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))
            self.pending[-1][2].wait()

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "never_waits")
class NeverWaits(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "drops_arguments")
class DropsKwargs(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("BucketedDDP", "wrong_buckets")
class ForwardOrder(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.buckets, self.pending = module, [], []
        size = 0
        for p in list([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or size + p.nbytes > bucket_bytes:
                self.buckets.append([])
                size = 0
            self.buckets[-1].append(p)
            size += p.nbytes
            p.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.ready = [0] * len(self.buckets)

    def _on_gradient(self, number, parameter):
        self.ready[number] += 1
        bucket = self.buckets[number]
        if self.ready[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.pending.append((bucket, flat, dist.all_reduce(flat, async_op=True)))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        for bucket, flat, request in self.pending:
            request.wait()
            flat /= dist.get_world_size()
            for p, part in zip(bucket, flat.split([p.numel() for p in bucket])):
                p.grad.copy_(part.view_as(p))
        self.pending = []
        self.ready = [0] * len(self.buckets)


@wrong("broadcast_state", "replaces_parameters")
def rebinds_data(model):
    for t in [*model.parameters(), *model.buffers()]:
        c = t.detach().clone()
        dist.broadcast(c, 0)
        t.data = c


@wrong("average_gradients", "reduces_a_copy")
def average_in_a_reshaped_copy(model):
    for p in model.parameters():
        if p.grad is not None:
            flat = p.grad.reshape(-1)
            dist.all_reduce(flat)
            flat /= dist.get_world_size()


@right("average_gradients")
def average_through_futures(model):
    gradients = [p.grad for p in model.parameters() if p.requires_grad]
    torch.futures.wait_all([dist.all_reduce(g, async_op=True).get_future() for g in gradients])
    for gradient in gradients:
        gradient.div_(dist.get_world_size())


@wrong("broadcast_state", "replaces_parameters")
def new_buffers(model):
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), 0)
    for module in model.modules():
        for name, buffer in module.named_buffers(recurse=False):
            dist.broadcast(received := buffer.clone(), 0)
            setattr(module, name, received)


@wrong("BucketedDDP", "drops_arguments")
class OnePositionalArgument(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module, self.pending, self.buckets = module, [], [[]]
        for p in reversed([p for p in module.parameters() if p.requires_grad]):
            if self.buckets[-1] and sum(q.nbytes for q in self.buckets[-1]) + p.nbytes > bucket_bytes:
                self.buckets.append([])
            self.buckets[-1].append(p)
            p.register_post_accumulate_grad_hook(partial(self.arrived, self.buckets[-1]))

    def arrived(self, bucket, _):
        if all(p.grad is not None for p in bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket]) / dist.get_world_size()
            self.pending.append((dist.all_reduce(flat, async_op=True), flat, bucket))

    def forward(self, x, **kwargs):
        return self.module(x, **kwargs)

    def finish(self):
        while self.pending:
            request, flat, bucket = self.pending.pop()
            request.wait()
            for p, mean in zip(bucket, flat.split([p.numel() for p in bucket]), strict=True):
                p.grad = mean.view_as(p)


@wrong("global_accuracy", "one_sample")
def squeezes_the_data(model, x, y):
    share = slice(dist.get_rank(), None, dist.get_world_size())
    with torch.no_grad():
        correct = (model(x[share]).argmax(dim=-1) == y[share]).sum()
    dist.all_reduce(correct)
    return correct.item() / len(y.squeeze())


@wrong("BucketedDDP", "no_overlap")
class OverlapsOnlyOnce(nn.Module):
    def __init__(self, module, bucket_bytes):
        super().__init__()
        self.module = module
        self.buckets = []
        for parameter in reversed([p for p in module.parameters() if p.requires_grad]):
            if not self.buckets or sum(p.nbytes for p in self.buckets[-1]) + parameter.nbytes > bucket_bytes:
                self.buckets.append([])
            self.buckets[-1].append(parameter)
            parameter.register_post_accumulate_grad_hook(partial(self._on_gradient, len(self.buckets) - 1))
        self.arrived = [0] * len(self.buckets)
        self.in_flight = []

    def _on_gradient(self, number, parameter):
        bucket = self.buckets[number]
        self.arrived[number] += 1
        if self.arrived[number] == len(bucket):
            flat = torch.cat([p.grad.flatten() for p in bucket])
            self.in_flight.append((dist.all_reduce(flat, async_op=True), flat, bucket))

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def finish(self):
        if not self.in_flight:
            for bucket in self.buckets:
                flat = torch.cat([p.grad.flatten() for p in bucket])
                self.in_flight.append((dist.all_reduce(flat, async_op=True), flat, bucket))
        for request, flat, bucket in self.in_flight:
            request.wait()
            for parameter, total in zip(bucket, flat.split([p.numel() for p in bucket]), strict=True):
                parameter.grad.copy_(total.view_as(parameter) / dist.get_world_size())
        self.in_flight.clear()
