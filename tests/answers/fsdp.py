import copy
import math

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch.distributed.fsdp import fully_shard

from helpers.gpt import GPT
from tests.answers import right, wrong


@right("ranks_to_fit")
def by_search(parameters, stage, budget):
    whole = [16, 8, 4, 0][stage]
    return next((n for n in range(1, 9999) if parameters * (whole * n + 16 - whole) <= budget * n), None)


def fit(parameters, stage, budget, whole=(16, 8, 4, 0), rounding=math.ceil, least_room=1):
    room = budget - whole[stage] * parameters
    if 16 * parameters <= budget:
        return 1
    return rounding((16 - whole[stage]) * parameters / room) if room >= least_room else None


@wrong("ranks_to_fit", "exact_fit")
def floor_plus_one(*arguments):
    return fit(*arguments, rounding=lambda ranks: int(ranks) + 1)


@wrong("ranks_to_fit", "says_impossible")
def shards_one_moment(*arguments):
    return fit(*arguments, whole=(16, 12, 4, 0))


@wrong("ranks_to_fit", "never_fits")
def divides_by_no_room(*arguments):
    return fit(*arguments, least_room=0)


@right("predicted_gathers")
def by_counting():
    each = 256 * 3 / 4
    return {
        "one step: all-gathers": 2 * 5 + 1,
        "one step: reduce-scatters": 5 + 1,
        "one step: bytes sent by each rank": 17 * each,
        "one step with reshard_after_forward=False: bytes sent by each rank": 12 * each,
        "three backward passes before one optimizer step: reduce-scatters": 3 * 6,
        "another layer, with 13 rows: rows on the last rank": 13 - 3 * 4,
    }


def optimizer_by_parameter(slip=None):
    class ByParameter:
        def __init__(self, params, optimizer_class, **options):
            self.rank, self.n = dist.get_rank(), dist.get_world_size()
            self.params = [p for p in params if p.requires_grad]
            self.cleared = params if slip == "keeps_gradients" else self.params
            self.shares = [self.rows(p)[self.rank] for p in self.params]
            if slip == "deep_copied_view":
                self.shares = copy.deepcopy(self.shares)
            elif slip != "holds_too_much":
                self.shares = [share.clone() for share in self.shares]
            self.make = lambda: optimizer_class(self.shares, **options)
            self.inner = self.make()

        def rows(self, tensor):
            return F.pad(tensor.detach().flatten(), (0, -tensor.numel() % self.n)).view(self.n, -1)

        def step(self):
            for p, share in zip(self.params, self.shares, strict=True):
                rows, share.grad = self.rows(p.grad / (1 if slip == "sums_gradients" else self.n)), share * 0
                if slip == "sends_too_much":
                    dist.all_reduce(rows)
                    share.grad.copy_(rows[self.rank])
                elif slip == "own_gradient":
                    share.grad.copy_(rows[self.rank] * self.n)
                else:
                    dist.reduce_scatter(share.grad, list(rows))
            (self.make() if slip == "later_steps_differ" else self.inner).step()
            for p, share in zip(self.params, self.shares, strict=True):
                rows = self.rows(p)
                rows[self.rank] = share
                if slip != "never_gathers":
                    dist.all_gather(list(rows), share)
                p.data = rows.flatten()[: p.numel()].view_as(p)

        def zero_grad(self):
            for p in self.cleared:
                p.grad = None

    ByParameter.__name__ = slip or "by_parameter"
    return ByParameter


right("ShardedOptimizer")(optimizer_by_parameter())
for mistake in [
    "holds_too_much",
    "sums_gradients",
    "sends_too_much",
    "own_gradient",
    "later_steps_differ",
    "never_gathers",
    "keeps_gradients",
]:
    wrong("ShardedOptimizer", mistake)(optimizer_by_parameter(mistake))
wrong("ShardedOptimizer", "holds_too_much")(optimizer_by_parameter("deep_copied_view"))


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


def empty_gpt(config, mesh, units, **options):
    with torch.device("meta"):
        model = GPT(**config)
    for unit in units(model):
        fully_shard(unit, mesh=mesh, **options)
    return model.to_empty(device="cpu")


def loaded(model, folder):
    dcp.load(state := model.state_dict(), checkpoint_id=folder)
    model.load_state_dict(state)
    return model


@right("load_sharded_gpt")
def with_more_units(config, folder, mesh):
    return loaded(empty_gpt(config, mesh, lambda model: [model.tokens, *model.blocks, model]), folder)


@wrong("load_sharded_gpt", "gathers_too_much")
def never_reshards(config, folder, mesh):
    model = empty_gpt(config, mesh, lambda model: [*model.blocks, model], reshard_after_forward=False)
    return loaded(model, folder)


@wrong("load_sharded_gpt", "not_sharded")
def forgets_the_root(config, folder, mesh):
    return loaded(empty_gpt(config, mesh, lambda model: model.blocks), folder)


@wrong("load_sharded_gpt", "not_loaded")
def never_loads(config, folder, mesh):
    return empty_gpt(config, mesh, lambda model: [*model.blocks, model])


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
