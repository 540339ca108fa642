import torch
from torch import nn

from tests.answers import right, wrong


@right("RangeObserver")
class CountsBatches(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        self.low, self.high = nn.Buffer(torch.tensor([torch.inf])), nn.Buffer(torch.tensor([-torch.inf]))
        self.count = nn.Buffer(torch.tensor(0))

    def forward(self, x):
        if self.training:
            with torch.no_grad():
                self.low = self.low.lerp(x.min(), self.momentum) if self.count else x.min()[None]
                self.high = self.high.lerp(x.max(), self.momentum) if self.count else x.max()[None]
            self.count += 1
        return x


@right("RangeObserver")
class LerpObserver(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.m = momentum
        self.register_buffer("low", torch.tensor(float("inf")))
        self.register_buffer("high", torch.tensor(-float("inf")))

    def first(self):
        return self.low.isinf()

    def up(self, x):
        a, b = x.detach().aminmax()
        if self.first():
            self.low.copy_(a)
            self.high.copy_(b)
        else:
            self.low.lerp_(a, self.m)
            self.high.lerp_(b, self.m)

    def forward(self, x):
        if self.training:
            self.up(x)
        return x


@right("RangeObserver")
class CounterObserver(LerpObserver):
    def __init__(self, momentum):
        super().__init__(momentum)
        self.n = nn.Buffer(torch.tensor(0))

    @torch.no_grad()
    def up(self, x):
        self.low = x.min() if self.n == 0 else (1 - self.m) * self.low + self.m * x.min()
        self.high = x.max() if self.n == 0 else (1 - self.m) * self.high + self.m * x.max()
        self.n += 1


@wrong("RangeObserver", "forgets_on_loading")
class FlagObserver(LerpObserver):
    seen = False

    def first(self):
        f = not self.seen
        self.seen = True
        return f


@wrong("RangeObserver", "observes_in_eval")
class EvalObserver(LerpObserver):
    def forward(self, x):
        self.up(x)
        return x


@wrong("RangeObserver", "first_batch")
class NofirstObserver(LerpObserver):
    def first(self):
        return False


@wrong("RangeObserver", "keeps_graph")
class GraphObserver(LerpObserver):
    def up(self, x):
        if self.first():
            self.low, self.high = (x.min().detach(), x.max().detach())
        else:
            self.low = self.low.lerp(x.min(), self.m)
            self.high = self.high.lerp(x.max(), self.m)


@wrong("RangeObserver", "needs_grad_mode")
class GradmodeObserver(LerpObserver):
    def forward(self, x):
        if self.training and torch.is_grad_enabled():
            self.up(x)
        return x


@wrong("RangeObserver", "not_a_buffer")
class ParametersObserver(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.m = momentum
        self.low = nn.Parameter(torch.tensor(float("inf")), requires_grad=False)
        self.high = nn.Parameter(torch.tensor(-float("inf")), requires_grad=False)

    def forward(self, x):
        if self.training:
            for t, v in zip((self.low, self.high), x.detach().aminmax()):
                t.copy_(v if t.isinf() else t.lerp(v, self.m))
        return x


@wrong("RangeObserver", "lost_gradient")
class NogradforwardObserver(ParametersObserver):
    def __init__(self, momentum):
        nn.Module.__init__(self)
        self.m = momentum
        self.low = nn.Buffer(torch.tensor(float("inf")))
        self.high = nn.Buffer(torch.tensor(-float("inf")))

    def forward(self, x):
        return super().forward(x.detach())


@wrong("RangeObserver", "one_sign")
class IncludesZero(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("low", torch.tensor(torch.inf))
        self.register_buffer("high", torch.tensor(-torch.inf))

    def forward(self, x):
        if self.training:
            low, high = x.detach().min().clamp(max=0), x.detach().max().clamp(min=0)
            self.low = low if self.low.isinf() else self.low.lerp(low, self.momentum)
            self.high = high if self.high.isinf() else self.high.lerp(high, self.momentum)
        return x


@wrong("RangeObserver", "eval_comes_first")
class CountsBatchesInEval(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        for name, value in {"low": torch.inf, "high": -torch.inf, "seen": 0}.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, x):
        if self.training:
            low, high = x.detach().aminmax()
            self.low = self.low.lerp(low, self.momentum) if self.seen else low
            self.high = self.high.lerp(high, self.momentum) if self.seen else high
        self.seen += 1
        return x
