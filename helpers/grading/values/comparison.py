"""Find the first place where two observations differ, and show it."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from helpers.grading.values.formatting import VALUES_SHOWN, brief
from helpers.grading.values.snapshots import COMPARED_WHOLE, Opaque, leaves

TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
DISTINCT_FOR_A_MATCH = 3
COMMON = (torch.float32, torch.float64, torch.int64)


@dataclass(frozen=True)
class Difference:
    path: tuple[int | str, ...]
    expected: Any
    actual: Any
    tolerance: float | None

    def numbers(self) -> tuple[Tensor, Tensor] | None:
        """Both sides as float64 tensors, if they are numbers and have one shape."""
        expected, actual = _as_tensor(self.expected), _as_tensor(self.actual)
        if expected is None or actual is None or expected.shape != actual.shape:
            return None
        return expected.double(), actual.double()

    def wrong_entries(self) -> Tensor | None:
        pair = self.numbers()
        return ~_close(*pair, _tolerance(self.expected, self.tolerance)) if pair else None

    @property
    def call(self) -> int | None:
        """The number of the call whose result differs, if the case is observed call by call."""
        return next((int(step[5:]) for step in map(str, self.path) if step.startswith("call ")), None)

    def describe(self) -> str:
        steps = (step if isinstance(step, str) else f"part {step + 1}" for step in self.path)
        labels = [step for step in steps if not step.startswith("call ")]
        expected, actual = self.expected, self.actual
        wrong = self.wrong_entries()
        if wrong is not None and wrong.any() and (wrong.ndim > 1 or wrong.numel() > VALUES_SHOWN):
            *row, column = wrong.nonzero()[0].tolist()
            start = 0 if column < VALUES_SHOWN else column
            expected, actual = (torch.as_tensor(side)[tuple(row)][start:] for side in (expected, actual))
            labels += [f"row {row[0] if len(row) == 1 else tuple(row)}"] if row else []
            labels += [f"from position {start}"] if start else []
        digits = next((n for n in (4, 7, 12) if brief(expected, n) != brief(actual, n)), 4)
        lines = [f"  expected {brief(expected, digits)}", f"  yours    {brief(actual, digits)}"]
        return "\n".join([f"  {', '.join(labels)}:", *lines] if labels else lines)


def first_difference(expected: Any, actual: Any, tolerance: float | None = None) -> Difference | None:
    pairs: list[tuple[int | str, Any, Any]]
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        pairs = [(key, expected[key], actual[key]) for key in expected]
    elif _are_a_few_words(expected) and _are_a_few_words(actual):
        return None if list(expected) == list(actual) else Difference((), expected, actual, tolerance)
    elif _is_nested(expected) and isinstance(actual, list | tuple) and len(expected) == len(actual):
        pairs = list(zip(range(len(expected)), expected, actual, strict=True))
    else:
        return None if _equal(expected, actual, tolerance) else Difference((), expected, actual, tolerance)
    for step, left, right in pairs:
        if found := first_difference(left, right, tolerance):
            return Difference((step, *found.path), found.expected, found.actual, tolerance)
    return None


def is_lost_in_tolerance(expected: Any, tolerance: float | None) -> bool:
    """Whether these numbers are so small that zeros would pass for them."""
    numbers = _as_tensor(expected)
    return (
        numbers is not None and bool(numbers.any()) and _equal(expected, torch.zeros_like(numbers), tolerance)
    )


def cannot_agree_by_chance(value: Any) -> bool:
    """Whether two different computations would hardly both give this, unlike zeros, NaN or a flag."""
    parts = [part.double().flatten() for leaf in leaves(value) if (part := _as_tensor(leaf)) is not None]
    numbers = torch.cat([torch.zeros(0, dtype=torch.float64), *parts])
    numbers = numbers[numbers.isfinite()]
    is_intricate = (numbers * 4 != (numbers * 4).round()) | (numbers.abs() > 100)
    return bool(is_intricate.any()) or len(numbers.unique()) >= DISTINCT_FOR_A_MATCH


def _are_a_few_words(value: Any) -> bool:
    is_short = isinstance(value, list | tuple) and len(value) <= VALUES_SHOWN
    return is_short and all(isinstance(item, str) for item in value)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | tuple) and not all(isinstance(item, Real) for item in value)


def _as_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return None if value.is_meta or value.is_complex() else value.detach().cpu().to_dense()
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, Real) for item in items):
        return None
    try:
        numbers = torch.tensor([float(item) for item in items], dtype=torch.float64)
    except OverflowError:
        return None
    return numbers if items is value else numbers[0]


def _tolerance(expected: Any, chosen: float | None) -> float:
    items = expected if isinstance(expected, list | tuple) else [expected]
    if isinstance(expected, Tensor):
        default = TOLERANCES.get(expected.dtype, 0.0)
    else:
        default = 0.0 if all(isinstance(item, Integral) for item in items) else TOLERANCES[torch.float32]
    return chosen if chosen is not None and default else default


def _close(expected: Tensor, actual: Tensor, tolerance: float) -> Tensor:
    return torch.isclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def _identical(expected: Any, actual: Any) -> bool:
    """A quick yes, for the commonest case."""
    plain = all(type(t) is Tensor and t.is_cpu and t.layout == torch.strided for t in (expected, actual))
    return plain and expected.dtype == actual.dtype and expected.dtype in COMMON and expected.equal(actual)


def _equal(expected: Any, actual: Any, tolerance: float | None) -> bool:
    if _identical(expected, actual):
        return True
    if pair := Difference((), expected, actual, tolerance).numbers():
        if not _tolerance(expected, None):  # Integers, which float64 would round above 2**53.
            return bool(_as_python(expected) == _as_python(actual))
        return bool(_close(*pair, _tolerance(expected, tolerance)).all())
    if isinstance(expected, Opaque):
        return isinstance(actual, Opaque)
    return isinstance(expected, COMPARED_WHOLE) and type(actual) is type(expected) and expected == actual


def _as_python(numbers: Any) -> Any:
    if isinstance(numbers, Tensor):
        return numbers.detach().to_dense().tolist()
    return list(numbers) if isinstance(numbers, tuple) else numbers
