"""An input for the exercises that only rearrange a tensor."""

import math

import torch
from torch import Tensor


def numbered(*shape: int) -> Tensor:
    """Each value says where it came from."""
    return torch.arange(float(math.prod(shape))).view(shape)
