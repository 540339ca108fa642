"""Judge and describe the random values that a parameter starts with."""

import torch
from torch import Tensor


def is_uniform(values: Tensor, bound: float) -> bool:
    """For 2,000 values or more. A right draw fails this less than once in a hundred million times."""
    ordered = values.detach().flatten().double().sort().values / bound
    gap = (ordered - torch.linspace(-1, 1, len(ordered))).abs().max() / 2
    return bool(0.99 < ordered.abs().max() < 1 + 1e-5 and gap < (10.5 / len(ordered)) ** 0.5)


def spread(values: Tensor) -> str:
    return f"the values run from {values.min().item():.3g} to {values.max().item():.3g}"
