import math

import torch
from torch import nn

from tests.answers import right, wrong


def truncated(w, std):
    nn.init.trunc_normal_(w, std=std, a=-3 * std, b=3 * std)


def ini(model, gain, draw=truncated, fan=lambda w: w[0].numel(), bias=True, walk="modules"):
    for m in getattr(model, walk)():
        if isinstance(m, (nn.Linear, nn.Conv2d)):
            with torch.no_grad():
                draw(m.weight, math.sqrt(gain / fan(m.weight)))
                if bias and m.bias is not None:
                    m.bias.zero_()


@right("init_deep")
def init_first(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2))


@right("init_deep")
def init_uniform(model, negative_slope=0.0):
    ini(model, 6 / (1 + negative_slope**2), lambda w, b: w.uniform_(-b, b))


@right("init_deep")
def init_signs(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: w.copy_(torch.randn_like(w).sign() * s))


@right("init_deep")
def init_clamped(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: w.copy_(torch.randn_like(w).clamp(-3, 3) * s))


@wrong("init_deep", "ignores_slope")
def init_ignores_slope(model, negative_slope=0.0):
    """Ignores the slope."""
    ini(model, 2)


@wrong("init_deep", "slope_not_squared")
def init_slope_unsquared(model, negative_slope=0.0):
    """Does not square the slope."""
    ini(model, 2 / (1 + negative_slope))


@wrong("init_deep", "outliers")
def init_default_bounds(model, negative_slope=0.0):
    """Bounds of 3 are absolute."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, std=s, a=-3, b=3))


@wrong("init_deep", "cut_too_close")
def init_close_cut(model, negative_slope=0.0):
    """A cut at 2 deviations shrinks the scale."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, 0, s, -2 * s, 2 * s))


@wrong("init_deep", "forgets_kernel")
def init_no_kernel(model, negative_slope=0.0):
    """The fan-in omits the kernel."""
    ini(model, 2 / (1 + negative_slope**2), fan=lambda w: w.shape[1])


@wrong("init_deep", "fan_out")
def init_fan_out(model, negative_slope=0.0):
    """Uses the fan-out."""
    ini(model, 2 / (1 + negative_slope**2), fan=lambda w: w[:, 0].numel())


@wrong("init_deep", "bias_not_zero")
def init_keeps_bias(model, negative_slope=0.0):
    """Leaves the biases."""
    ini(model, 2 / (1 + negative_slope**2), bias=False)


@wrong("init_deep", "skips_layer")
def init_children(model, negative_slope=0.0):
    """Misses nested layers."""
    ini(model, 2 / (1 + negative_slope**2), walk="children")


@wrong("init_deep", "narrow_uniform")
def init_uniform_bound(model, negative_slope=0.0):
    """Uses the deviation as the uniform's bound."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, b: w.uniform_(-b, b))


@wrong("init_deep", "fills_the_bounds")
def init_std_not_passed(model, negative_slope=0.0):
    """Gives trunc_normal_ the bounds but not std."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, a=-3 * s, b=3 * s))


@wrong("init_deep", "touches_other_layers")
def init_every_matrix(model, negative_slope=0.0):
    for layer in model.modules():
        if hasattr(layer, "weight") and layer.weight.ndim > 1:
            bound = math.sqrt(6 / (1 + negative_slope**2) / layer.weight[0].numel())
            nn.init.uniform_(layer.weight, -bound, bound)
            if getattr(layer, "bias", None) is not None:
                nn.init.zeros_(layer.bias)


@wrong("init_deep", "ignores_groups")
def init_counts_all_channels(model, negative_slope=0.0):
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            fan_in = getattr(layer, "in_features", 0) or layer.in_channels * math.prod(layer.kernel_size)
            bound = math.sqrt(6 / (1 + negative_slope**2) / fan_in)
            nn.init.uniform_(layer.weight, -bound, bound)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


@wrong("init_deep", "convolution_without_bias")
def convolutions_have_biases(model, negative_slope=0.0):
    share_kept = (1 + negative_slope**2) / 2
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            fan_in = layer.weight[0].numel()
            std = 1 / math.sqrt(share_kept * fan_in)
            nn.init.trunc_normal_(layer.weight, std=std, a=-3 * std, b=3 * std)
            if isinstance(layer, nn.Conv2d) or layer.bias is not None:
                nn.init.zeros_(layer.bias)
