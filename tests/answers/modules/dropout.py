import torch
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import variant


@right("Dropout")
class Dropout(nn.Module):
    mask = staticmethod(lambda x, p: torch.bernoulli(torch.full_like(x, 1 - p)))
    scale = staticmethod(lambda x, p: x / (1 - p) if p < 1 else torch.zeros_like(x))
    active = staticmethod(lambda layer: layer.training)

    def __init__(self, p=0.5):
        super().__init__()
        self.rate = p

    def forward(self, x):
        return self.scale(x * self.mask(x, self.rate), self.rate) if self.active(self) else x.clone()


def fixed_count(x, p):
    return torch.randperm(x.numel()).view(x.shape) >= p * x.numel()


def seeded(x, p):
    return torch.rand(x.shape, generator=torch.Generator().manual_seed(1)) >= p


variant("Dropout", "barred", Dropout, mask=lambda x, p: torch.dropout(torch.ones_like(x), p, True) > 0)
variant("Dropout", "keeps_with_p", Dropout, mask=lambda x, p: torch.rand_like(x) < p)
variant("Dropout", "normal_draw", Dropout, mask=lambda x, p: torch.randn_like(x) > p)
variant("Dropout", "shared_mask", Dropout, mask=lambda x, p: torch.rand(x.shape[-1]) > p)
variant("Dropout", "wrong_dtype", Dropout, mask=lambda x, p: (torch.rand(x.shape) >= p).float())
variant("Dropout", "fixed_count", Dropout, mask=fixed_count)
variant("Dropout", "same_mask", Dropout, mask=seeded)
variant("Dropout", "not_scaled", Dropout, scale=lambda x, p: x)
variant("Dropout", "scaled_by_p", Dropout, scale=lambda x, p: x / p)
variant("Dropout", "scaled_down", Dropout, scale=lambda x, p: x * (1 - p))
variant("Dropout", "p_is_one", Dropout, scale=lambda x, p: x / (1 - p))
variant("Dropout", "drops_in_eval", Dropout, active=lambda layer: layer.train)
variant("Dropout", "drops_nothing", Dropout, active=lambda layer: not layer.training)
variant(
    "Dropout", "follows_grad_mode", Dropout, active=lambda layer: layer.training and torch.is_grad_enabled()
)


@right("Dropout")
class DropoutFirst(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p = p

    def keep(self, x):
        return torch.rand(x.shape, device=x.device) >= self.p

    def forward(self, x):
        if not self.training:
            return x
        if self.p == 1:
            return torch.zeros_like(x)
        return x * self.keep(x) / (1 - self.p)


@right("Dropout")
class DropoutBernoulli(DropoutFirst):
    def forward(self, x):
        if not self.training:
            return x.clone()
        return x * torch.empty_like(x).bernoulli_(1 - self.p) * (1 / (1 - self.p) if self.p < 1 else 0)


@right("Dropout")
class DropoutRandLike(DropoutFirst):
    def keep(self, x):
        return torch.rand_like(x) > self.p


@right("Dropout")
class DropoutMaskedFill(DropoutFirst):
    def forward(self, x):
        return x.masked_fill(~self.keep(x), 0) / (1 - self.p or 1) if self.training else x


@wrong("Dropout", "keeps_with_p")
class DropoutKeepsP(DropoutFirst):
    """Keeps with probability p."""

    def keep(self, x):
        return torch.rand(x.shape) < self.p


@wrong("Dropout", "normal_draw")
class DropoutRandn(DropoutFirst):
    """Draws the mask with randn in place of rand."""

    def keep(self, x):
        return torch.randn(x.shape) > self.p


@wrong("Dropout", "shared_mask")
class DropoutSharedRows(DropoutFirst):
    """One mask for all rows."""

    def keep(self, x):
        return torch.rand(x.shape[-1:]) >= self.p


@wrong("Dropout", "wrong_dtype")
class DropoutFloatMask(DropoutFirst):
    """A float32 mask promotes 16-bit inputs."""

    def keep(self, x):
        return super().keep(x).float()


@wrong("Dropout", "cpu_only")
class DropoutStarShape(DropoutFirst):
    """It would fail for an input with no axes, which the task leaves out."""

    def keep(self, x):
        return torch.rand(*x.shape) >= self.p


@wrong("Dropout", "p_is_one")
class DropoutWhereNan(DropoutFirst):
    """where hides a division by zero at p=1, and the gradient is NaN."""

    def forward(self, x):
        return torch.where(self.keep(x), x / (1 - self.p), 0) if self.training else x


@wrong("Dropout", "not_scaled")
class DropoutNoScale(DropoutFirst):
    """Does not scale the survivors."""

    def forward(self, x):
        return x * self.keep(x) if self.training else x


@wrong("Dropout", "drops_in_eval")
class DropoutTestsMethod(DropoutFirst):
    """Tests self.train, a method, in place of self.training."""

    def forward(self, x):
        return x * self.keep(x) / (1 - self.p or 1) if self.train else x


@wrong("Dropout", "drops_in_eval")
class DropoutOneBeforeMode(DropoutFirst):
    """Handles p=1 before looking at the mode."""

    def forward(self, x):
        return torch.zeros_like(x) if self.p == 1 else super().forward(x)


@wrong("Dropout", "changed_input")
class DropoutInPlace(DropoutFirst):
    """Zeroes its input in place."""

    def forward(self, x):
        if self.training:
            x[~self.keep(x)] = 0
            return x / (1 - self.p or 1)
        return x


@wrong("Dropout", "p_is_one")
class DropoutEpsilon(DropoutFirst):
    """Guards p=1 by a 1e-8 in the mask's scale, which is NaN in float16."""

    def forward(self, x):
        return (
            x * (self.keep(x).to(x.dtype) / torch.tensor([1 - self.p + 1e-8], dtype=x.dtype)[0])
            if self.training
            else x
        )


@wrong("Dropout", "drops_everything")
class ComparesWithOne(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p = p

    def forward(self, x):
        return x * torch.rand_like(x).long() / (1 - self.p) if self.training else x
