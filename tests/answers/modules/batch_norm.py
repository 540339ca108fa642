import torch
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import variant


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
