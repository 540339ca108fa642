import math

import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.variants import variant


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


@right("module_census")
def census_in_lists():
    from helpers.checks.modules import module_census

    counts = [[3, 3], [4, 6], [4, 4], [1, 1], [0, 0], [2, 3], [2, 2]]
    return dict(zip(module_census.ids, counts))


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


@right("TiedLanguageModel")
class OneTable(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.inner = body
        self.table = nn.Parameter(torch.empty(words, width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, ids):
        return torch.einsum("btd,wd->btw", self.inner(self.table[ids]), self.table)


@right("TiedLanguageModel")
class TiedChain(nn.Sequential):
    tie = staticmethod(lambda first, last: setattr(first, "weight", last.weight))
    has_bias = False

    def __init__(self, words, width, body):
        super().__init__(nn.Embedding(words, width), body, nn.Linear(width, words, bias=self.has_bias))
        self.tie(self[0], self[2])


TIED = "TiedLanguageModel"
variant(TIED, "starts_like_embedding", TiedChain, tie=lambda a, b: setattr(b, "weight", a.weight))
variant(TIED, "shares_only_storage", TiedChain, tie=lambda a, b: setattr(a.weight, "data", b.weight.data))
variant(TIED, "table_copied", TiedChain, tie=lambda a, b: a.load_state_dict({"weight": b.weight}))
variant(TIED, "not_tied", TiedChain, tie=lambda a, b: None)
variant(TIED, "extra_parameter", TiedChain, has_bias=True)


@right("BatchNorm")
class BatchNorm(nn.Module):
    cut = staticmethod(torch.Tensor.detach)
    count = staticmethod(lambda x: x.numel() // x.shape[1])

    def __init__(self, channels, momentum=0.1, eps=1e-5):
        super().__init__()
        self.share, self.eps = momentum, eps
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x):
        axes, shape = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
        mean, var = self.running_mean, self.running_var
        if self.training:
            if self.count(x) == 1:
                raise ValueError("one value")
            mean = x.mean(axes)
            var = (x - mean.view(shape)).square().mean(axes)
            self.running_mean = (1 - self.share) * self.running_mean + self.share * self.cut(mean)
            self.running_var = (1 - self.share) * self.running_var + self.share * self.cut(x.var(axes))
        y = (x - mean.view(shape)) * torch.rsqrt(var.view(shape) + self.eps)
        return y * self.weight.view(shape) + self.bias.view(shape)


variant("BatchNorm", "buffer_in_graph", BatchNorm, cut=lambda t: t)
variant("BatchNorm", "refuses_too_much", BatchNorm, count=len)
variant("BatchNorm", "single_value", BatchNorm, count=lambda x: 2)


def uniform(bound, *shape):
    return torch.empty(shape).uniform_(-bound, bound)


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


KEYS = [
    "nn.Sequential(a, nn.Dropout(), nn.Embedding(5, 3))",
    "nn.ModuleList([a, nn.Sequential(a, b)])",
    "nn.Sequential(nn.LayerNorm(3), b).requires_grad_(False).eval()",
    "holding(a.weight)",
    "holding(a.weight.T)",
    "holding(nn.Buffer(torch.ones(3)), b)",
    "holding((nn.ModuleList([a]),), b)",
]
CENSUS = dict(zip(KEYS, [(3, 3), (4, 6), (4, 4), (1, 1), (0, 0), (2, 3), (2, 2)]))


@right("module_census")
def census_first():
    return dict(CENSUS)


@right("module_census")
def census_lists_reversed():
    return {key: list(CENSUS[key]) for key in reversed(KEYS)}


@wrong("module_census", "frozen_norms")
def census_two_buffers():
    """Gives layer norm running statistics."""
    return CENSUS | {KEYS[2]: (4, 6)}


@wrong("module_census", "frozen_norms")
def census_frozen_gone():
    """Thinks frozen parameters are not yielded."""
    return CENSUS | {KEYS[2]: (0, 4)}


@wrong("module_census", "shared_layer")
def census_state_deduplicated():
    """Thinks that the state dict lists tied tensors once."""
    return CENSUS | {KEYS[1]: (4, 4)}


@wrong("module_census", "stray_comma")
def census_tuple_seen():
    """Thinks a ModuleList in a tuple is registered."""
    return CENSUS | {KEYS[6]: (4, 4)}


@wrong("module_census", "view_of_parameter")
def census_view_registered():
    """Thinks a view of a parameter is a parameter."""
    return CENSUS | {KEYS[4]: (1, 1)}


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


@right("Dropout")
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


@right("TiedLanguageModel")
class TiedFirst(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.table = nn.Parameter(uniform(width**-0.5, words, width))
        self.body = body

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.T


@right("TiedLanguageModel")
class TiedLayers(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.net = nn.Sequential(nn.Embedding(words, width), body, nn.Linear(width, words, bias=False))
        self.net[0].weight = self.net[2].weight

    def forward(self, ids):
        return self.net(ids)


@right("TiedLanguageModel")
class TiedOneHot(TiedFirst):
    def forward(self, ids):
        hot = F.one_hot(ids, len(self.table)).to(self.table.dtype)
        return F.linear(self.body(hot @ self.table), self.table)


@wrong("TiedLanguageModel", "starts_like_embedding")
class TiedWrongWay(TiedLayers):
    """The tie keeps the embedding's normal start."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[2].weight = self.net[0].weight = nn.Embedding(words, width).weight


@wrong("TiedLanguageModel", "extra_parameter")
class TiedWithBias(TiedLayers):
    """The head has a bias."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[2] = nn.Linear(width, words)
        self.net[0].weight = self.net[2].weight


@wrong("TiedLanguageModel", "shares_only_storage")
class TiedRewrapped(TiedLayers):
    """A second Parameter shares the storage."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[0].weight = nn.Parameter(self.net[2].weight)


@wrong("TiedLanguageModel", "head_detached")
class TiedDetached(TiedFirst):
    """The scores use a detached table."""

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.detach().T


@wrong("TiedLanguageModel", "stale_view")
class TiedStoredTranspose(TiedFirst):
    """Keeps table.T from __init__, which goes stale after double()."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.out = self.table.T

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.out


@wrong("TiedLanguageModel", "body_skipped")
class TiedSkipsBody(TiedFirst):
    """Never calls body."""

    def forward(self, ids):
        return self.table[ids] @ self.table.T


@wrong("TiedLanguageModel", "returns_probabilities")
class TiedSoftmax(TiedFirst):
    """Returns probabilities."""

    def forward(self, ids):
        return super().forward(ids).softmax(-1)


@wrong("TiedLanguageModel", "body_changed")
class TiedResetsBody(TiedFirst):
    """The init loop over self.parameters() also overwrites the body's weights."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)


@right("BatchNorm")
class NormFirst(nn.Module):
    def __init__(self, channels, momentum=0.1, eps=1e-5):
        super().__init__()
        self.momentum, self.eps = momentum, eps
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.running_mean = nn.Buffer(torch.zeros(channels))
        self.running_var = nn.Buffer(torch.ones(channels))

    def count(self, x):
        return x.numel() // x.shape[1]

    def stats(self, x):
        axes = [0, *range(2, x.ndim)]
        return x.mean(axes), x.var(axes, correction=0)

    def update(self, mean, var, n):
        with torch.no_grad():
            self.running_mean += self.momentum * (mean - self.running_mean)
            self.running_var += self.momentum * (var * n / (n - 1) - self.running_var)

    def deviation(self, var):
        return (var + self.eps).sqrt()

    def forward(self, x):
        mean, var = self.running_mean, self.running_var
        if self.training:
            n = self.count(x)
            if n == 1:
                raise ValueError("one value per channel")
            mean, var = self.stats(x)
            self.update(mean, var, n)
        shape = (-1,) + (1,) * (x.ndim - 2)
        y = (x - mean.view(shape)) / self.deviation(var).view(shape)
        return y * self.weight.view(shape) + self.bias.view(shape)


@right("BatchNorm")
class NormChannelsLast(NormFirst):
    def forward(self, x):
        x = x.movedim(1, -1)
        rows, m = x.reshape(-1, x.shape[-1]), self.momentum
        var, mean = self.running_var, self.running_mean
        if self.training:
            if len(rows) < 2:
                raise ValueError
            var, mean = torch.var_mean(rows, 0, correction=0)
            self.running_mean = (1 - m) * self.running_mean + m * mean.detach()
            self.running_var = (1 - m) * self.running_var + m * rows.detach().var(0)
        return ((x - mean) * (var + self.eps).rsqrt() * self.weight + self.bias).movedim(-1, 1)


@wrong("BatchNorm", "biased_running_var")
class NormBiasedRunning(NormFirst):
    """The running variance divides by n."""

    def update(self, mean, var, n):
        super().update(mean, var * (n - 1) / n, n)


@wrong("BatchNorm", "unbiased_output")
class NormUnbiasedOutput(NormFirst):
    """Normalises with the n - 1 variance."""

    def stats(self, x):
        axes = [0, *range(2, x.ndim)]
        return x.mean(axes), x.var(axes)

    def update(self, mean, var, n):
        super().update(mean, var * (n - 1) / n, n)


@wrong("BatchNorm", "counts_only_samples")
class NormBatchAsN(NormFirst):
    """Takes the batch size for n."""

    def count(self, x):
        return len(x)


@wrong("BatchNorm", "counts_all_channels")
class NormNumelAsN(NormFirst):
    """Takes x.numel() for n."""

    def count(self, x):
        return x.numel()


@wrong("BatchNorm", "statistics_detached")
class NormDetachedStats(NormFirst):
    """No gradient flows through mean and variance."""

    def stats(self, x):
        return super().stats(x.detach())


@wrong("BatchNorm", "buffer_in_graph")
class NormGraphInBuffers(NormFirst):
    """The buffers join the graph."""

    def update(self, mean, var, n):
        self.running_mean = self.running_mean.lerp(mean, self.momentum)
        self.running_var = self.running_var.lerp(var * n / (n - 1), self.momentum)


@wrong("BatchNorm", "momentum_reversed")
class NormMomentumReversed(NormFirst):
    """momentum weighs the old value."""

    def __init__(self, channels, momentum=0.1, eps=1e-5):
        super().__init__(channels, 1 - momentum, eps)


@wrong("BatchNorm", "eps_outside_root")
class NormEpsOutside(NormFirst):
    """eps is added outside of the root."""

    def deviation(self, var):
        return var.sqrt() + self.eps


@wrong("BatchNorm", "no_root")
class NormNoRoot(NormFirst):
    """Divides by the variance."""

    def deviation(self, var):
        return var + self.eps


@wrong("BatchNorm", "eps_fixed")
class NormIgnoresEps(NormFirst):
    """eps is hard-coded."""

    def deviation(self, var):
        return (var + 1e-5).sqrt()


@wrong("BatchNorm", "reshaped_in_place")
class NormViewChannels(NormFirst):
    """reshape(-1, channels) without moving the channel axis."""

    def stats(self, x):
        return super().stats(x.reshape(-1, x.shape[1]))


@wrong("BatchNorm", "refuses_too_much")
class NormRaisesInEval(NormFirst):
    """Raises for n = 1 in eval mode too."""

    def forward(self, x):
        if self.count(x) == 1:
            raise ValueError("one value per channel")
        return super().forward(x)


@wrong("BatchNorm", "cancellation")
class NormMeanOfSquares(NormFirst):
    """E[x^2] - E[x]^2 cancels when the mean is large."""

    def stats(self, x):
        axes = [0, *range(2, x.ndim)]
        return x.mean(axes), (x * x).mean(axes) - x.mean(axes) ** 2


@wrong("BatchNorm", "more_axes")
class UpToImages(nn.Module):
    def __init__(self, channels, momentum=0.1, eps=1e-5):
        super().__init__()
        self.momentum, self.eps = momentum, eps
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.running_mean = nn.Buffer(torch.zeros(channels))
        self.running_var = nn.Buffer(torch.ones(channels))

    def forward(self, x):
        axes = {2: (0,), 3: (0, 2), 4: (0, 2, 3)}[x.ndim]
        mean, var = self.running_mean, self.running_var
        if self.training:
            if x.numel() == x.shape[1]:
                raise ValueError
            mean, var = x.mean(axes), x.var(axes, correction=0)
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(x.detach().var(axes), self.momentum)
        y = (x.movedim(1, -1) - mean) / (var + self.eps).sqrt() * self.weight + self.bias
        return y.movedim(-1, 1)


@wrong("Dropout", "drops_everything")
class ComparesWithOne(nn.Module):
    def __init__(self, p=0.5):
        super().__init__()
        self.p = p

    def forward(self, x):
        return x * torch.rand_like(x).long() / (1 - self.p) if self.training else x


class TiedByHand(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.table, self.body = nn.Parameter((2 * torch.rand(words, width) - 1) / width**0.5), body


@wrong("TiedLanguageModel", "sentences_mixed")
class FlattensTheSentences(TiedByHand):
    def forward(self, ids):
        return (self.body(self.table[ids.flatten()]) @ self.table.T).view(*ids.shape, -1)


@wrong("TiedLanguageModel", "size_one")
class SqueezesTheScores(TiedByHand):
    def forward(self, ids):
        return (self.table @ self.body(self.table[ids])[..., None]).squeeze()


@wrong("TiedLanguageModel", "body_changed")
class FreezesTheBody(TiedByHand):
    def __init__(self, words, width, body):
        super().__init__(words, width, body.requires_grad_(False))

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.T


@right("BatchNorm")
class NormByAxes(nn.Module):
    def __init__(self, channels, momentum=0.1, eps=1e-5):
        super().__init__()
        self.momentum, self.eps = momentum, eps
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.running_mean, self.running_var = (
            nn.Buffer(torch.zeros(channels)),
            nn.Buffer(torch.ones(channels)),
        )

    def rows(self, x):
        return x.transpose(0, 1).flatten(1)

    def variance_to_keep(self, rows):
        return rows.var(-1)

    def forward(self, x):
        mean, var = self.running_mean, self.running_var
        if self.training:
            rows = self.rows(x)
            if rows.shape[-1] == 1:
                raise ValueError("one value")
            mean, var = rows.mean(-1), rows.var(-1, correction=0)
            self.running_mean = self.running_mean.lerp(mean.detach(), self.momentum)
            self.running_var = self.running_var.lerp(self.variance_to_keep(rows.detach()), self.momentum)
        return ((x.movedim(1, -1) - mean) * (var + self.eps).rsqrt() * self.weight + self.bias).movedim(-1, 1)


@wrong("BatchNorm", "cancellation")
class RunningVarianceFromSquares(NormByAxes):
    def variance_to_keep(self, rows):
        n = rows.shape[-1]
        return (rows.square().mean(-1) - rows.mean(-1).square()) * n / (n - 1)


@wrong("BatchNorm", "buffer_reshaped")
class SqueezesTheBuffers(NormByAxes):
    def forward(self, x):
        output = super().forward(x)
        self.running_mean = self.running_mean.squeeze()
        return output
