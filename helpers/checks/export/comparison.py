"""Compare what an exported program returns with what it should."""

import torch
from torch import Tensor

from helpers.grading.values.formatting import as_code


def agree(actual: object, expected: Tensor) -> bool:
    if not isinstance(actual, Tensor) or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    return torch.allclose(actual, expected, atol=1e-4, rtol=1e-4)


def side_by_side(actual: object, expected: Tensor) -> str:
    return f"expected {as_code(expected)}\n  yours    {as_code(actual)}"
