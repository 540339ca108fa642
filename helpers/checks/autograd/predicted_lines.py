"""Run the line of code that a prediction is about."""

from collections.abc import Callable

import torch
from torch import Tensor

Line = Callable[[Tensor], object]


def gradient_after(line: Line, start: float) -> float:
    x = torch.tensor(float(start), requires_grad=True)
    line(x)
    assert x.grad is not None
    return x.grad.item()
