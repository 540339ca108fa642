import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import variant


@right("ResidualStack")
class Stack(nn.Module):
    container = staticmethod(lambda make, depth: nn.Sequential(*[make() for _ in range(depth)]))
    keep = staticmethod(lambda module, centre: module.register_buffer("centre", centre))
    drop = staticmethod(lambda module, x: module.dropout(x))

    def __init__(self, centre, depth):
        super().__init__()
        self.keep(self, centre.clone())
        self.layers = self.container(lambda: nn.Linear(len(centre), len(centre)), depth)
        self.gains = nn.Parameter(torch.full((depth,), 0.1))
        self.head, self.dropout = nn.Linear(len(centre), 1), nn.Dropout(0.2)

    def forward(self, x):
        x = x - self.centre
        for i, layer in enumerate(self.layers):
            x = x + self.gains[i] * self.drop(self, F.gelu(layer(x)))
        return self.head(x)


variant("ResidualStack", "plain_list", Stack, container=lambda make, n: [make() for _ in range(n)])
variant("ResidualStack", "one_layer_repeated", Stack, container=lambda make, n: nn.ModuleList([make()] * n))
variant("ResidualStack", "not_a_buffer", Stack, keep=lambda m, c: setattr(m, "centre", c))
variant(
    "ResidualStack", "buffer_is_parameter", Stack, keep=lambda m, c: setattr(m, "centre", nn.Parameter(c))
)
variant("ResidualStack", "drops_in_eval", Stack, drop=lambda m, x: nn.Dropout(0.2)(x))
variant("ResidualStack", "dropout_changed", Stack, drop=lambda m, x: x)


@right("ResidualStack")
class StackFirst(nn.Module):
    def __init__(self, centre, depth):
        super().__init__()
        width = len(centre)
        self.centre = nn.Buffer(centre.clone())
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.gains = nn.Parameter(0.1 * torch.ones(depth))
        self.head = nn.Linear(width, 1)

    def drop(self, x):
        return F.dropout(x, 0.2, training=self.training)

    def forward(self, x):
        x = x - self.centre
        for gain, layer in zip(self.gains, self.layers, strict=True):
            x = x + gain * self.drop(F.gelu(layer(x)))
        return self.head(x)


@right("ResidualStack")
class StackModules(StackFirst):
    def __init__(self, centre, depth):
        super().__init__(centre, depth)
        self.register_buffer("centre", centre.detach().clone())
        self.layers = nn.Sequential(*self.layers)
        self.dropout = nn.Dropout(0.2)

    def drop(self, x):
        return self.dropout(x)


@right("ResidualStack")
class StackOwnDropout(StackFirst):
    def drop(self, x):
        return x * (torch.rand_like(x) > 0.2) / 0.8 if self.training else x


@wrong("ResidualStack", "one_layer_repeated")
class StackStillTied(StackFirst):
    """One layer, depth times."""

    def __init__(self, centre, depth):
        super().__init__(centre, depth)
        self.layers = nn.ModuleList([self.layers[0]] * depth)


@wrong("ResidualStack", "buffer_is_parameter")
class StackFrozenCentre(StackFirst):
    """centre is a frozen parameter, which requires_grad_(True) would thaw."""

    def __init__(self, centre, depth):
        super().__init__(centre, depth)
        self.centre = nn.Parameter(centre.clone(), requires_grad=False)


@wrong("ResidualStack", "centre_not_copied")
class StackNoClone(StackFirst):
    """Drops the clone, so loading overwrites the caller's centre."""

    def __init__(self, centre, depth):
        super().__init__(centre, depth)
        self.centre = nn.Buffer(centre)


@wrong("ResidualStack", "gains_start")
class StackGainsOne(StackFirst):
    """gains start at 1."""

    def __init__(self, centre, depth):
        super().__init__(centre, depth)
        self.gains = nn.Parameter(torch.ones(depth))


@wrong("ResidualStack", "drops_in_eval")
class StackDropoutInForward(StackFirst):
    """Builds nn.Dropout in forward, so it is always in training mode."""

    def drop(self, x):
        return nn.Dropout(0.2)(x)


@wrong("ResidualStack", "dropout_changed")
class StackDefaultRate(StackFirst):
    """The rate is the default 0.5."""

    def drop(self, x):
        return F.dropout(x, training=self.training)


@wrong("ResidualStack", "dropout_changed")
class StackNoDropout(StackFirst):
    """Dropout is removed."""

    def drop(self, x):
        return x


@wrong("ResidualStack", "dropout_moved")
class StackDropBeforeGelu(StackFirst):
    """Dropout is moved in front of the GELU."""

    def forward(self, x):
        x = x - self.centre
        for gain, layer in zip(self.gains, self.layers, strict=True):
            x = x + gain * F.gelu(self.drop(layer(x)))
        return self.head(x)
