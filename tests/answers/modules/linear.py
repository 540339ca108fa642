import math

import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.modules.initial_weights import uniform
from tests.answers.variants import variant


@right("Linear")
class Linear(nn.Module):
    """It has the name of the barred class."""

    start = staticmethod(lambda shape, n, m: (2 * torch.rand(shape) - 1) / math.sqrt(n))
    wrap = nn.Parameter
    product = staticmethod(lambda x, weight: torch.einsum("...i,oi->...o", x, weight))

    def __init__(self, in_features, out_features, bias=True):
        super().__init__()
        self.weight = self.wrap(self.start((out_features, in_features), in_features, out_features))
        start = self.start((out_features,), in_features, out_features)
        self.register_parameter("bias", nn.Parameter(start) if bias else None)

    def forward(self, x):
        y = self.product(x, self.weight)
        if self.bias is not None:
            y += self.bias
        return y


variant("Linear", "barred", Linear, product=F.linear)
variant("Linear", "not_a_parameter", Linear, wrap=lambda t: nn.Parameter(t) * 1)
variant("Linear", "stored_transposed", Linear, wrap=lambda t: nn.Parameter(t.T))
variant("Linear", "leading_axes", Linear, product=lambda x, w: (w @ x.t()).t())
variant("Linear", "lost_gradient", Linear, product=lambda x, w: x @ w.data.T)
variant("Linear", "not_random", Linear, start=lambda shape, n, m: torch.zeros(shape))
variant("Linear", "one_sided", Linear, start=lambda shape, n, m: torch.rand(shape) / n**0.5)
variant("Linear", "not_uniform", Linear, start=lambda shape, n, m: torch.randn(shape) / n**0.5)
variant("Linear", "wrong_bound", Linear, start=lambda shape, n, m: (torch.rand(shape) - 0.5) / n**0.5)
variant("Linear", "bound_from_outputs", Linear, start=lambda s, n, m: (2 * torch.rand(s) - 1) / m**0.5)
variant("Linear", "bound_without_root", Linear, start=lambda s, n, m: (2 * torch.rand(s) - 1) / n)


@wrong("Linear", "barred")
class InheritedLinear(nn.Linear):
    pass


@wrong("Linear", "no_super_init")
class HastyLinear(Linear):
    def __init__(self, in_features, out_features, bias=True):
        self.weight = nn.Parameter(torch.rand(out_features, in_features))


@wrong("Linear", "stale_weights")
class KeepsItsTranspose(Linear):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.transposed = self.weight.T

    def forward(self, x):
        return x @ self.transposed + (0 if self.bias is None else self.bias)


@right("Linear")
class LinearFirst(nn.Module):
    def __init__(self, in_features, out_features, bias=True):
        super().__init__()
        bound = in_features**-0.5
        self.weight = nn.Parameter(uniform(bound, out_features, in_features))
        self.bias = nn.Parameter(uniform(bound, out_features)) if bias else None

    def forward(self, x):
        y = x @ self.weight.T
        return y if self.bias is None else y + self.bias


@right("Linear")
class LinearEinsumRegister(nn.Module):
    def __init__(self, in_features, out_features, bias=True):
        super().__init__()
        self.register_parameter("bias", None)
        if bias:
            self.bias = nn.Parameter((torch.rand(out_features) * 2 - 1) / math.sqrt(in_features))
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))

    def forward(self, x):
        y = torch.einsum("...i,oi->...o", x, self.weight)
        if self.bias is not None:
            y += self.bias
        return y


@right("Linear")
class LinearBroadcastSum(LinearFirst):
    def forward(self, x):
        return (x[..., None, :] * self.weight).sum(-1) + (0 if self.bias is None else self.bias)


@wrong("Linear", "bound_from_outputs")
class LinearBoundFromOut(LinearFirst):
    """The bound uses out_features."""

    def __init__(self, i, o, bias=True):
        super().__init__(i, o, bias)
        self.weight = nn.Parameter(uniform(o**-0.5, o, i))


@wrong("Linear", "not_random")
class LinearZeroBias(LinearFirst):
    """The bias starts at zero."""

    def __init__(self, i, o, bias=True):
        super().__init__(i, o, bias)
        self.bias = nn.Parameter(torch.zeros(o)) if bias else None


@wrong("Linear", "one_sided")
class LinearPositiveOnly(LinearFirst):
    """torch.rand gives only positive weights."""

    def __init__(self, i, o, bias=True):
        super().__init__(i, o, bias)
        self.weight = nn.Parameter(torch.rand(o, i) / i**0.5)


@wrong("Linear", "not_uniform")
class LinearNormalStart(LinearFirst):
    """The weights are normal, not uniform."""

    def __init__(self, i, o, bias=True):
        super().__init__(i, o, bias)
        self.weight = nn.Parameter(torch.randn(o, i) / i**0.5)


@wrong("Linear", "not_a_parameter")
class LinearScaledAfterWrap(LinearFirst):
    """Arithmetic after nn.Parameter, so weight is not registered."""

    def __init__(self, i, o, bias=True):
        nn.Module.__init__(self)
        self.weight = nn.Parameter(uniform(1, o, i)) / i**0.5
        self.bias = nn.Parameter(uniform(i**-0.5, o)) if bias else None


@wrong("Linear", "tests_the_bias")
class LinearTruthOfBias(LinearFirst):
    """Tests `if self.bias` on a tensor."""

    def forward(self, x):
        return x @ self.weight.T + self.bias if self.bias else x @ self.weight.T


@wrong("Linear", "no_bias")
class LinearAddsNone(LinearFirst):
    """Adds the bias even when it is None."""

    def forward(self, x):
        return x @ self.weight.T + self.bias


@wrong("Linear", "not_contiguous")
class LinearView(LinearFirst):
    """view fails for non-contiguous inputs."""

    def forward(self, x):
        return super().forward(x.view(-1, x.shape[-1])).view(*x.shape[:-1], len(self.weight))


@wrong("Linear", "not_transposed")
class LinearNoTranspose(LinearFirst):
    """Forgets to transpose the weight."""

    def forward(self, x):
        return x @ self.weight + (0 if self.bias is None else self.bias)


@wrong("Linear", "reshaped")
class LinearReshapeForTranspose(LinearFirst):
    """Reshapes the weight in place of transposing it."""

    def forward(self, x):
        return x @ self.weight.reshape(x.shape[-1], -1) + (0 if self.bias is None else self.bias)


@wrong("Linear", "no_super_init")
class LinearNoSuper(LinearFirst):
    """Forgets super().__init__()."""

    def __init__(self, i, o, bias=True):
        self.weight = nn.Parameter(uniform(i**-0.5, o, i))


@wrong("Linear", "barred")
class LinearBarred(LinearFirst):
    """Uses F.linear."""

    def forward(self, x):
        return F.linear(x, self.weight, self.bias)
