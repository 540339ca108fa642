"""Inputs that round to known codes, the feedback on wrong rounding, and the barred calls that round."""

import torch
from torch import Tensor

from helpers.grading import Bar, Draw

BY_HAND = Bar(
    [
        *("quantize_per_tensor", "quantize_per_channel", "quantize_affine"),
        *("fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"),
        *("fused_moving_avg_obs_fake_quant", "_fake_quantize_learnable_per_tensor_affine"),
    ],
    "Do the arithmetic yourself.",
)
TRUNCATES = "You cut the fractions off, as a cast to an integer type does. Round to the nearest code first."
FLOORS = "You always round down. Take the nearest code."


def near(codes: Tensor, draw: Draw) -> Tensor:
    """Floats that round to `codes` from above and below in turn, far enough from a tie for any arithmetic."""
    sides = (1 - 2 * (torch.arange(codes.numel()) % 2)).view(codes.shape)
    return codes + sides * (0.25 + 0.15 * draw(*codes.shape).tanh())
