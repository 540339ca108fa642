from functools import partial

import torch
import torch.distributed as dist
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import edited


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


edited("BucketedDDP", "keeps_requests", CountingBuckets, ("        self.pending = []\n", ""))
edited(
    "BucketedDDP", "wrong_buckets", CountingBuckets, ("p.nbytes > bucket_bytes", "p.nbytes >= bucket_bytes")
)
edited(
    "BucketedDDP",
    "assumes_order",
    CountingBuckets,
    ("self.ready[number] == len(bucket)", "parameter is bucket[-1]"),
)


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


edited("BucketedDDP", "never_waits", CountingBuckets, ("            request.wait()\n", ""))
edited(
    "BucketedDDP",
    "drops_arguments",
    CountingBuckets,
    ("return self.module(*args, **kwargs)", "return self.module(*args)"),
)
edited("BucketedDDP", "wrong_buckets", CountingBuckets, ("reversed", "list"))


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
