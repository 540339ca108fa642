"""Values, written short enough for a line of feedback."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helpers.grading.values.snapshots import COMPARED_WHOLE, Opaque

VALUES_SHOWN = 8
VALUES_IN_A_LITERAL = 60
LONGEST_LITERAL = 900


def brief(value: Any, digits: int = 4) -> str:
    """A value in one short line."""
    if isinstance(value, Tensor):
        if value.ndim > 1 or value.is_meta:
            return f"<tensor of shape {tuple(value.shape)}>"
        return brief(value[: VALUES_SHOWN + 1].tolist() if value.ndim else value.item(), digits)
    if isinstance(value, float):
        return repr(value if value.is_integer() and abs(value) < 1e9 else float(f"{value:.{digits}g}"))
    if isinstance(value, list | tuple):
        return _sequence(value, lambda item: brief(item, digits))
    if isinstance(value, np.ndarray):
        return f"<NumPy array of shape {value.shape}>"
    if isinstance(value, dict) and value:
        return f"{{{_sequence(list(value), lambda key: f'{key!r}: {brief(value[key], digits)}')[1:-1]}}}"
    if isinstance(value, Integral | dict | Opaque | COMPARED_WHOLE):
        return repr(value)[:80]
    return getattr(value, "__name__", None) or f"<{type(value).__name__}>"


def as_code(value: Any) -> str:
    """Like `brief`, but with what it takes to rebuild a tensor: its dtype and its layout."""
    if isinstance(value, list | tuple):
        return _sequence(value, as_code)
    if not isinstance(value, Tensor):
        return brief(value)
    if value.layout != torch.strided or value.is_quantized:
        return f"<{'quantized' if value.is_quantized else 'sparse'} tensor of shape {tuple(value.shape)}>"
    facts = [] if value.dtype in (torch.float32, torch.int64) else [str(value.dtype).removeprefix("torch.")]
    if value.storage_offset() or not value.is_contiguous():
        facts.append(f"strides {value.stride()}, offset {value.storage_offset()}")
    if 0 < value.numel() <= VALUES_SHOWN and value.ndim <= 2 and not value.is_meta:
        return f"tensor({', '.join([brief(value.tolist()), *facts])})"
    return f"<{', '.join([f'tensor of shape {tuple(value.shape)}', *facts])}>"


def as_literal(value: Any) -> str | None:
    """Code that rebuilds the value exactly. None if it is too large, or no plain data."""
    try:
        code = _literal(value)
    except TypeError:
        return None
    return code if len(code) <= LONGEST_LITERAL else None


def _literal(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return str(value) if math.isfinite(value) else f"float('{value}')"
    if isinstance(value, int | str | bytes | torch.dtype | torch.Size | None):
        return repr(value)
    if type(value) in (list, tuple) and len(value) <= VALUES_IN_A_LITERAL:
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if type(value) is dict and len(value) <= VALUES_IN_A_LITERAL:
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if type(value) is Tensor and value.is_cpu and value.layout == torch.strided and not value.is_complex():
        return _tensor_literal(value.detach()) + ".requires_grad_()" * value.requires_grad
    raise TypeError


def _tensor_literal(x: Tensor) -> str:
    if not x.numel():
        return f"torch.empty({tuple(x.shape)}, dtype={x.dtype})"
    if x.storage_offset() or not x.is_contiguous():
        storage = x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)
        return f"{_tensor_literal(storage)}.as_strided({tuple(x.shape)}, {x.stride()}, {x.storage_offset()})"
    if x.numel() > VALUES_IN_A_LITERAL:
        raise TypeError
    dtype = "" if x.dtype in (torch.float32, torch.int64, torch.bool) else f", dtype={x.dtype}"
    return f"torch.tensor({_literal(_shortest(x))}{dtype})"


def _shortest(x: Tensor) -> Any:
    """As nested lists. NumPy writes a float32 with the fewest digits that give it back."""
    if x.ndim:
        return [_shortest(row) for row in x]
    return np.float32(x.item()) if x.is_floating_point() and x.dtype != torch.float64 else x.item()


def _sequence(values: list | tuple, write: Callable[[Any], str]) -> str:
    text = ", ".join([*map(write, values[:VALUES_SHOWN]), *["..."] * (len(values) > VALUES_SHOWN)])
    return f"[{text}]" if isinstance(values, list) else f"({text}{',' * (len(values) == 1)})"
