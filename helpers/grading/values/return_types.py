"""The type of a returned value, with its shape, dtype and gradient. It is checked before the numbers are."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import torch

from helpers.grading.result import Cause
from helpers.grading.values.formatting import as_code


@dataclass(frozen=True)
class ValueType:
    kind: str
    shown: str = ""
    shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None
    differentiable: bool = False
    parts: tuple["ValueType", ...] = ()


KINDS: dict[type, str] = {
    bool: "a bool",
    Integral: "an int",
    Real: "a float",
    tuple: "a tuple",
    list: "a list",
    dict: "a dict",
    np.ndarray: "a NumPy array",
    type(None): "None",
}
TENSOR = "a tensor"


def type_of(value: object) -> ValueType:
    if isinstance(value, torch.Tensor):
        return ValueType(TENSOR, as_code(value), tuple(value.shape), value.dtype, value.requires_grad)
    kind = next((name for cls, name in KINDS.items() if isinstance(value, cls)), f"a {type(value).__name__}")
    return ValueType(
        kind, as_code(value), parts=tuple(map(type_of, value)) if isinstance(value, tuple | list) else ()
    )


def type_mismatch(expected: ValueType, actual: ValueType, path: str = "") -> Cause | None:
    """Why `actual` cannot stand in for `expected`. Nothing is asked where the reference returns None."""
    if expected.kind == "None" or expected.kind not in (TENSOR, *KINDS.values()):
        return None
    what = f"Your `result{path}`" if path else "Your result"
    if actual.kind == "None" and not path:
        return Cause(
            "no_return",
            "Your function returns None. That happens when it ends without reaching a `return`, or when it "
            "returns what an in-place call such as `list.reverse()` gives.",
        )
    if actual.kind != expected.kind and (expected.kind, actual.kind) != ("a float", "an int"):
        return _wrong_kind(expected.kind, actual.kind, what, expected.differentiable)
    if expected.kind == TENSOR:
        return _wrong_tensor(expected, actual, what)
    if expected.kind == "a tuple" and len(expected.parts) != len(actual.parts):
        return Cause("wrong_length", f"{what} has {len(actual.parts)} items, not {len(expected.parts)}.")
    pairs = enumerate(zip(expected.parts, actual.parts, strict=False))
    return next(filter(None, (type_mismatch(*pair, f"{path}[{i}]") for i, pair in pairs)), None)


def _wrong_kind(expected: str, actual: str, what: str, needs_graph: bool) -> Cause:
    message = f"{what} is {actual}, where {expected} is needed."
    if actual == TENSOR and expected in ("a float", "an int", "a list"):
        return Cause("returns_tensor", f"{message} `.item()` gives a plain number, and `.tolist()` a list.")
    if (expected, actual) == ("an int", "a float"):
        return Cause(
            "returns_float", f"{message} `/` always gives a float, and `//` does unless both sides are ints."
        )
    if expected == TENSOR and actual in ("a float", "an int"):
        why = " A Python number has no graph to run backward through." * needs_graph
        return Cause("returns_number", message + why)
    return Cause("wrong_type", message)


def _wrong_tensor(expected: ValueType, actual: ValueType, what: str) -> Cause | None:
    if actual.shape != expected.shape:
        message = f"{what} has shape {actual.shape}, not {expected.shape}."
        if len(expected.shape) > 1 and actual.shape == (*expected.shape[:-2], *expected.shape[:-3:-1]):
            return Cause("transposed", f"{message} The last two sizes are in the wrong order.")
        return Cause("wrong_shape", message)
    if actual.dtype != expected.dtype:
        return Cause("wrong_dtype", f"{what} has dtype {actual.dtype}, not {expected.dtype}.")
    if expected.differentiable and not actual.differentiable:
        return Cause(
            "lost_gradient",
            f"{what} is cut off from autograd. `.detach()`, `.item()`, `.data`, NumPy, `no_grad` and "
            "wrapping a value in `torch.tensor(...)` all do that. So does computing it without the input.",
        )
    return None
