import copy

import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong


def linear_with_einsum(slip=None):
    def gathered(shard):
        weight = shard.new_empty(dist.get_world_size(), *shard.shape)
        dist.all_gather(list(weight), shard)
        return weight.flatten(0, 1)

    class WithEinsum(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, shard):
            weight = gathered(shard)
            ctx.x, ctx.shard, ctx.weight = x, shard, weight if slip == "keeps_weight" else None
            if slip == "deep_copied_weight":
                ctx.weight = copy.deepcopy(weight)
            return F.linear(x, weight)

        @staticmethod
        def backward(ctx, grad):
            n, rank = dist.get_world_size(), dist.get_rank()
            whole = torch.einsum("...o,...i->oi", grad, ctx.x).contiguous() / (
                1 if slip == "sums_gradients" else n
            )
            mine = whole.chunk(n)[rank].clone()
            if slip == "sends_too_much":
                dist.all_reduce(whole)
                mine = whole.chunk(n)[rank].clone()
            elif slip != "own_gradient":
                dist.reduce_scatter(mine, list(whole.chunk(n)))
            return grad @ gathered(ctx.shard), mine

    WithEinsum.__name__ = slip or "with_einsum"
    return WithEinsum


right("GatheredLinear")(linear_with_einsum())
for mistake in ("keeps_weight", "sums_gradients", "sends_too_much", "own_gradient"):
    wrong("GatheredLinear", mistake)(linear_with_einsum(mistake))
wrong("GatheredLinear", "keeps_weight")(linear_with_einsum("deep_copied_weight"))


@right("GatheredLinear")
class ByBroadcasts(torch.autograd.Function):
    @staticmethod
    def pieces(shard):
        for rank in range(dist.get_world_size()):
            dist.broadcast(piece := shard.detach().clone(), rank)
            yield piece

    @staticmethod
    def forward(ctx, x, shard):
        ctx.save_for_backward(x, shard)
        return torch.cat([F.linear(x, piece) for piece in ByBroadcasts.pieces(shard)], -1)

    @staticmethod
    def backward(ctx, grad):
        x, shard = ctx.saved_tensors
        parts, mean = grad.chunk(dist.get_world_size(), -1), torch.empty_like(shard)
        grad_x = sum(part @ piece for part, piece in zip(parts, ByBroadcasts.pieces(shard), strict=True))
        rows = [torch.einsum("...o,...i->oi", part, x).contiguous() for part in parts]
        dist.reduce_scatter(mean, rows, op=dist.ReduceOp.AVG)
        return grad_x, mean


def whole_weight(shard):
    shards = [torch.empty_like(shard) for _ in range(dist.get_world_size())]
    dist.all_gather(shards, shard)
    return torch.cat(shards)


@wrong("GatheredLinear", "three_batch_axes")
class AtMostTwoBatchAxes(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, shard):
        ctx.save_for_backward(x, shard)
        return x @ whole_weight(shard).T

    @staticmethod
    def backward(ctx, grad):
        x, shard = ctx.saved_tensors
        whole = torch.einsum("bo,bi->oi" if x.ndim == 2 else "bto,bti->oi", grad, x)
        dist.reduce_scatter(mine := torch.empty_like(shard), list(whole.chunk(dist.get_world_size())))
        return grad @ whole_weight(shard), mine / dist.get_world_size()
