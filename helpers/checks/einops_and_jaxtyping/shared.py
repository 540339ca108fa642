import math

import torch
from torch import Tensor


def numbered(*shape: int) -> Tensor:
    """Each value says where it came from."""
    return torch.arange(float(math.prod(shape))).view(shape)


TOO_LARGE_A_FILL = (
    "`float16` goes wrong, although wider dtypes work. Its largest value is 65,504, so it cannot "
    "hold a number such as -1e9. It can hold -inf."
)
"such as -1e9, but it can hold -inf."
