"""Inputs whose values show their place in storage, and a call whose result must be a view."""

import math

import torch
from torch import Tensor

from helpers.checks.how import require_view
from helpers.grading import Answer


def expect_view(answer: Answer, x: Tensor, *args: int) -> None:
    require_view(answer(x, *args), of=x)


def numbers(*shape: int) -> Tensor:
    """Each value is its own position in storage. There is room to spare, so wrong strides stay inside."""
    return torch.arange(600.0)[: math.prod(shape)].view(shape)
