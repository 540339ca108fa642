import copy

import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong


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
