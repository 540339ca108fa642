import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right
from tests.answers.variants import variant


@right("EarlyExit")
class Exit(nn.Module):
    sure = staticmethod(lambda z, threshold: ~(F.softmax(z, -1).max(-1).values < threshold).any())
    choose = staticmethod(lambda sure, z, rest: torch.cond(sure, lambda: z + 0, rest))

    def __init__(self, quick, careful, threshold):
        super().__init__()
        self.models, self.bar = nn.ModuleList([quick, careful]), threshold

    def forward(self, x):
        z = self.models[0](x)
        return self.choose(self.sure(z, self.bar), z, lambda: self.models[1](x))


variant("EarlyExit", "strict_threshold", Exit, sure=lambda z, bar: (z.softmax(1).amax(1) > bar).all())
variant("EarlyExit", "condition_per_row", Exit, sure=lambda z, bar: z.softmax(1).amax(1) >= bar)
variant("EarlyExit", "python_branch", Exit, choose=lambda sure, z, rest: z if sure else rest())
variant("EarlyExit", "always_runs_careful", Exit, choose=lambda sure, z, rest: torch.where(sure, z, rest()))
variant("EarlyExit", "returns_operand", Exit, choose=lambda sure, z, rest: torch.cond(sure, lambda: z, rest))
variant("EarlyExit", "branches_already_run", Exit, choose=lambda sure, z, rest: torch.cond(sure, z, rest()))


@right("EarlyExit")
class PrintsInABranch(nn.Module):
    def __init__(self, quick, careful, threshold):
        super().__init__()
        self.quick, self.careful, self.threshold = quick, careful, threshold

    def forward(self, x):
        def go_on(x, logits):
            print("careful")
            return self.careful(x)

        logits = self.quick(x)
        is_sure = logits.softmax(1).amax(1).min() >= self.threshold
        return torch.cond(is_sure, lambda x, logits: logits.clone(), go_on, (x, logits))
