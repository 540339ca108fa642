"""What can be seen in wrong numbers, whatever code gave them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from helpers.grading.result import Cause
from helpers.grading.values.comparison import Difference

NUMBERS_FOR_A_PATTERN = 3
NEARLY_RIGHT = 0.01


def arithmetic_pattern(differences: Sequence[Difference]) -> Cause | None:
    """Something simple that turns the expected numbers into the answer's, in the first few failures."""
    pairs = [pair for difference in differences[:NUMBERS_FOR_A_PATTERN] if (pair := difference.numbers())]
    if len(pairs) < min(len(differences), NUMBERS_FOR_A_PATTERN) or not pairs:
        return None
    expected, actual = (torch.cat([pair[side].flatten() for pair in pairs]) for side in (0, 1))
    if len(expected.unique()) < NUMBERS_FOR_A_PATTERN or not torch.cat([expected, actual]).isfinite().all():
        return None

    def holds(predicted: Tensor) -> bool:
        error = (predicted - actual).abs().max()
        return bool(error < 1e-4 * actual.abs().max() and error < 1e-2 * (expected - actual).abs().max())

    factor, offset = float(actual @ expected / (expected @ expected)), float((actual - expected).mean())
    if holds(-expected):
        return Cause("wrong_sign", "Your values have the right size and the wrong sign.")
    if holds(expected * factor):
        return Cause("constant_factor", f"Your wrong values are {factor:.4g} times the right ones.")
    if holds(expected + offset):
        return Cause("constant_offset", f"Your wrong values are off by {offset:+.4g}.")
    if all(e.ndim > 1 and e.mT.shape == a.shape and torch.allclose(e.mT, a, atol=1e-5) for e, a in pairs):
        return Cause("transposed", "Your result is the transpose of the right one.")
    return None


def observe(difference: Difference) -> str:
    """The most telling thing about one difference. It may be empty."""
    pair, wrong = difference.numbers(), difference.wrong_entries()
    if pair is None or wrong is None or not wrong.any():
        return _observe_structure(difference.expected, difference.actual)
    expected, actual = pair
    is_gradient = any("gradient" in str(step) for step in difference.path)
    label = " for the gradient" * is_gradient
    if (actual.isnan() & wrong).any():
        return f"There is a NaN among your values{label}. 0 / 0, inf - inf and 0 × inf all give one."
    if (actual.isinf() & wrong).any():
        return f"There is an infinity among your values{label}, as from an overflow or a division by zero."
    if is_gradient and not actual.any():
        return "The gradient is all zero. `round`, `floor` and a saturated `clamp` all have a slope of 0."
    if not actual.any():
        moved = next((step[10:] for step in map(str, difference.path) if step.startswith("change in ")), "")
        return (
            f"`{moved}` did not move at all."
            if moved
            else f"Your values{label} are all zero." * (actual.ndim > 0)
        )
    if order := _observe_order(expected, actual):
        return order
    if actual.numel() > 2 and len(actual.unique()) == 1:
        return f"Your values{label} are all the same."
    error = float((actual - expected)[wrong].abs().max())
    if isinstance(difference.expected, int) and error == 1:
        return f"Your number is one too {'large' if actual > expected else 'small'}."
    if (
        expected.is_floating_point()
        and ((actual - expected).abs() < NEARLY_RIGHT * expected.abs())[wrong].all()
    ):
        return f"Your values{label} are close, but not close enough: they are off by up to {error:.2g}."
    return _observe_places(wrong)


def _same(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-4, atol=1e-6)


def _observe_order(expected: Tensor, actual: Tensor) -> str:
    if len(expected.unique()) < NUMBERS_FOR_A_PATTERN:
        return ""
    parts = "rows" if expected.ndim > 1 else "values"
    if _same(expected.flip(0), actual):
        return f"You have the right {parts}, in reverse order."
    if len(expected) > NUMBERS_FOR_A_PATTERN and len(expected[1:].unique()) >= NUMBERS_FOR_A_PATTERN:
        if _same(expected[:-1], actual[1:]):
            return f"Your {parts} come one step late: each is the one that was expected just before it."
        if _same(expected[1:], actual[:-1]):
            return f"Your {parts} come one step early: each is the one that is expected just after it."
    if not _same(expected.flatten().sort().values, actual.flatten().sort().values):
        return ""
    rows = [side.reshape(len(side), -1) for side in (expected, actual)]
    if _same(*(torch.tensor(sorted(side.tolist())) for side in rows)):
        return f"You have the right {parts}, in another order."
    return "You have the right values, in other places."


def _observe_places(wrong: Tensor) -> str:
    if wrong.all():
        return ""
    rows = wrong.reshape(len(wrong), -1).any(1).nonzero().flatten().tolist()
    if len(wrong) > 2 and rows in ([0], [len(wrong) - 1]):
        return f"Only the {'last' if rows[0] else 'first'} {'row' if wrong.ndim > 1 else 'value'} is wrong."
    right = int((~wrong).sum())
    return f"Of your {wrong.numel()} values, {right} are right." if 4 * right >= wrong.numel() else ""


def _observe_structure(expected: object, actual: object) -> str:
    if isinstance(expected, dict) and isinstance(actual, dict):
        missing, extra = (
            [key for key in expected if key not in actual],
            [key for key in actual if key not in expected],
        )
        return f"The key {missing[0]!r} is missing." if missing else f"The key {extra[0]!r} is not expected."
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        if len(expected) != len(actual):
            return f"You have {len(actual)} item{'s' * (len(actual) != 1)}, and not {len(expected)}."
        if sorted(map(repr, expected)) == sorted(map(repr, actual)):
            return "You have the right items, in another order."
    return ""
