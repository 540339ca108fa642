import torch
from torch import nn

from tests.answers import right, wrong


@right("FadeIn")
class FadeWithBuffer(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.calls += 1
        return x * (self.calls / self.steps).clamp(max=1.0)


@right("FadeIn")
class FadeWithSaturatingRebind(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.total = nn.Buffer(torch.tensor(float(steps)))
        self.seen = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.seen = torch.minimum(self.seen + 1, self.total)
        return x * (self.seen / self.total)


@wrong("FadeIn", "graph_break")
class FadeReadsItem(FadeWithBuffer):
    def forward(self, x):
        self.calls += 1
        return x * min(self.calls.item() / self.steps, 1.0)


@wrong("FadeIn", "counts_late")
class FadeCountsAfterwards(FadeWithBuffer):
    def forward(self, x):
        y = x * (self.calls / self.steps).clamp(max=1.0)
        self.calls += 1
        return y


@wrong("FadeIn", "counter_has_an_axis")
class FadeCounterOfShapeOne(FadeWithBuffer):
    def __init__(self, steps):
        super().__init__(steps)
        self.calls = torch.zeros(1)


@wrong("FadeIn", "keeps_rising")
class FadeNeverStopsGrowing(FadeWithBuffer):
    def forward(self, x):
        self.calls += 1
        return x * (self.calls / self.steps).clamp(min=0.0)


@wrong("FadeIn", "eval_mode")
class CountsInTrainingOnly(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        calls = self.get_buffer("calls").add_(int(self.training))
        return x * (calls / self.steps).clamp(max=1.0)


@wrong("FadeIn", "long_fade")
class CountsInOneByte(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0, dtype=torch.uint8))

    def forward(self, x):
        calls = self.get_buffer("calls").add_(1)
        return x * (calls / self.steps).clamp(max=1.0)
