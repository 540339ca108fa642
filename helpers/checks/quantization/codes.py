"""From floats to codes and back, and a matrix product of codes."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.checks.how import require_no_loop
from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.reference import quantization as reference

BY_HAND = Bar(
    [
        *(
            "quantize_per_tensor",
            "quantize_per_channel",
            "quantize_affine",
            "fused_moving_avg_obs_fake_quant",
        ),
        *("fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"),
        "_fake_quantize_learnable_per_tensor_affine",
    ],
    "Do the arithmetic yourself.",
)
TRUNCATES = "You cut the fractions off, as a cast to an integer type does. Round to the nearest code first."
FLOORS = "You always round down. Take the nearest code."


def near(codes: Tensor, draw: Draw) -> Tensor:
    """Floats that round to `codes` from above and below in turn, far enough from a tie for any arithmetic."""
    sides = (1 - 2 * (torch.arange(codes.numel()) % 2)).view(codes.shape)
    return codes + sides * (0.25 + 0.15 * draw(*codes.shape).tanh())


AffineQuantizer = Exercise(
    reference.AffineQuantizer,
    barred=[BY_HAND],
    hints=[
        "Sixteen fence posts have fifteen gaps. How many gaps lie between `low` and zero?",
        "A uint8 wraps round. So clamp before you cast to it, and leave it before you subtract.",
        "Widen the range with `min(low, 0)` and `max(high, 0)`. The scale is its width over the top code, "
        "and the zero point is `-low / scale`, rounded. To quantize: divide, round, shift, clamp and cast.",
    ],
)


def _typed(result: object, dtype: torch.dtype, method: str) -> object:
    require(result is not None, "no_return", f"`{method}` returns None. Is a `return` missing?")
    found = getattr(result, "dtype", type(result).__name__)
    require(found == dtype, "wrong_dtype", f"`{method}` returns {found}, not a tensor of {dtype}.")
    return result


def _round_trip(
    answer: Answer, draw: Draw, low: float, high: float, bits: int, beyond: tuple[int, ...] = ()
) -> dict[str, object]:
    right, quantizer = reference.AffineQuantizer(low, high, bits), answer(low, high, bits)
    seen: dict[str, object] = {}
    for name in ("scale", "zero_point"):
        require(hasattr(quantizer, name), "missing_attribute", f"Your quantizer has no attribute `{name}`.")
        seen[name] = answer.run(float, getattr(quantizer, name))
    codes = torch.tensor([*beyond, *(right.top * sixth // 6 for sixth in range(7))])
    x = (near(codes, draw) - right.zero_point) * right.scale
    for method, given, dtype in [
        ("quantize", x, torch.uint8),
        ("dequantize", right.quantize(x), torch.float32),
    ]:
        copy = given.clone()
        result = _typed(answer.run(getattr(quantizer, method), copy), dtype, method)
        require(torch.equal(copy, given), "changed_input", f"`{method}` changes its argument in place.")
        seen[f"{method}([{', '.join(f'{value:.4g}' for value in given.tolist())}])"] = result
    return seen


@AffineQuantizer.case("from zero upwards, in 8 bits")
def from_zero(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, 0.0, 51.0, 8)


@AffineQuantizer.case("both signs")
def both_signs(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, -20.15, 30.85, 8)


@AffineQuantizer.case(
    "fewer bits", cause="Your answer is right for 8 bits, but not for 4.", control=both_signs
)
def fewer_bits(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, -1.15, 3.35, 4)


@AffineQuantizer.case(
    "values outside the range",
    cause="Values inside the range work, but values outside it do not. They get the first or the last "
    "code, 0 or 2 ** bits - 1. A cast to uint8 does not clamp: it wraps round.",
    control=fewer_bits,
)
def not_clamped(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, -1.15, 3.35, 4, beyond=(-3, 19, 260))


@AffineQuantizer.case(
    "ranges that leave out zero",
    cause="It goes wrong when the range leaves out zero. The range is first widened to include it, on "
    "either side, also if `low` equals `high`.",
    control=fewer_bits,
)
def zero_left_out(answer: Answer, draw: Draw) -> list[object]:
    return [
        _round_trip(answer, draw, 2.0, 6.0, 4),
        _round_trip(answer, draw, -6.0, -2.0, 4),
        _round_trip(answer, draw, 3.0, 3.0, 4),
    ]


@AffineQuantizer.case(
    "nothing but zeros",
    cause="It goes wrong when `low` and `high` are both 0. The range then has no width, and the scale is 1.",
    control=fewer_bits,
    explains_crash=True,
)
def empty_range(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, 0.0, 0.0, 4)


@AffineQuantizer.case(
    "a zero that lies just above a level",
    cause="It goes wrong when zero is 4.17 steps above the bottom of the range. The zero point is the "
    "nearest whole number, which may be the lower one.",
    control=fewer_bits,
)
def zero_point_rounds_down(answer: Answer, draw: Draw) -> dict[str, object]:
    return _round_trip(answer, draw, -1.25, 3.25, 4)


@AffineQuantizer.slips(
    counts_levels="You divide the range by the number of codes. There is one step fewer than that.",
    fractional_zero_point="Your zero point is not a whole number, so no code stands for exactly 0.",
    zero_point_truncated="You cut off the zero point's fraction. Round it to the nearest code.",
    zero_point_sign="Your zero point has the wrong sign. It is the code of 0.0, so it is never negative.",
    truncates=TRUNCATES,
    clamps_before_shift="You clamp before you add the zero point, so every negative value becomes 0.",
    wraps_on_the_way_back="`dequantize` subtracts in uint8, so codes below the zero point wrap round to "
    "large values. Convert to float first.",
    shift_not_undone="`dequantize` does not subtract the zero point.",
)
class _SlippedQuantizer:
    def __init__(self, slip: str, low: float, high: float, bits: int) -> None:
        low, high = min(low, 0.0), max(high, 0.0)
        self.slip, self.top = slip, 2**bits - 1
        self.scale = (high - low) / (self.top + (slip == "counts_levels")) or 1.0
        exact = -low / self.scale
        self.zero_point = {
            "fractional_zero_point": exact,
            "zero_point_truncated": int(exact),
            "zero_point_sign": -round(exact),
        }.get(slip, round(exact))

    def quantize(self, x: Tensor) -> Tensor:
        steps = x / self.scale
        if self.slip == "clamps_before_shift":
            return (steps.round().clamp(0, self.top) + self.zero_point).to(torch.uint8)
        steps = steps if self.slip == "truncates" else steps.round()
        return (steps + self.zero_point).clamp(0, self.top).to(torch.uint8)

    def dequantize(self, codes: Tensor) -> Tensor:
        codes = codes if self.slip == "wraps_on_the_way_back" else codes.float()
        return (codes - (0 if self.slip == "shift_not_undone" else self.zero_point)) * self.scale


quantize_groups = Exercise(
    reference.quantize_groups,
    barred=[BY_HAND],
    hints=[
        "Give the groups an axis of their own, and each becomes a small row with a scale of its own.",
        "Reshape to (outputs, groups, group_size). The largest magnitude along the last axis must land on "
        "the top code.",
        "Take `abs().amax` over the last axis and divide by `2 ** (bits - 1) - 1`. Replace scales of 0 with "
        "`torch.where`. Then divide by the scales, with an axis added, round, cast, and reshape back.",
    ],
)


def _grouped(draw: Draw, rows: int, groups: int, size: int, bits: int) -> Tensor:
    """In alternate groups, the value of largest magnitude is negative."""
    top = 2 ** (bits - 1) - 1
    steps = near(draw.integers(2 * top - 1, rows, groups, size) - top + 1, draw)
    steps[..., 1] = top * (1 - 2 * (torch.arange(rows * groups) % 2)).view(rows, groups)
    return (steps * (0.2 + draw(rows, groups, 1).abs())).flatten(1)


def _codes_and_scales(answer: Answer, weight: Tensor, group_size: int, bits: int) -> dict[str, Tensor]:
    codes, scales = answer(weight, group_size, bits)
    return {"scales": scales, "codes": codes}


@quantize_groups.case("one group in a row, in 8 bits")
def whole_rows(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _codes_and_scales(answer, _grouped(draw, 4, 1, 6, 8), 6, 8)


@quantize_groups.case("three groups in a row")
def three_groups(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _codes_and_scales(answer, _grouped(draw, 2, 3, 4, 8), 4, 8)


@quantize_groups.case("4 bits", cause="Your answer is right for 8 bits, but not for 4.", control=three_groups)
def four_bits(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _codes_and_scales(answer, _grouped(draw, 2, 3, 4, 4), 4, 4)


@quantize_groups.case(
    "a group of zeros",
    cause="It goes wrong when a group is all zeros. That group gets a scale of 1, and codes of 0.",
    control=four_bits,
)
def zero_group(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    weight = _grouped(draw, 2, 3, 4, 4)
    weight[0, 4:8] = 0
    return _codes_and_scales(answer, weight, 4, 4)


@quantize_groups.case(
    "small weights",
    cause="Weights near 1 work, but small ones do not. A scale is the group's largest magnitude over the "
    "top code, however small. Only a group that is all zeros gets a scale of 1.",
    control=zero_group,
)
def small_weights(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    weight = _grouped(draw, 2, 3, 4, 4) / 256
    weight[1] /= 2**22
    return _codes_and_scales(answer, weight, 4, 4)


@quantize_groups.case(
    "a transposed weight, as from a `Conv1D`",
    cause="A contiguous weight works, but a transposed one does not. `view` can fail on such a tensor, "
    "where `reshape` would copy.",
    control=four_bits,
    explains_crash=True,
)
def needs_contiguous(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _codes_and_scales(answer, _grouped(draw, 2, 3, 4, 4).T.contiguous().T, 4, 4)


@quantize_groups.case("no Python loop")
def no_loop(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    require_no_loop(answer, (_grouped(draw, 2, 3, 4, 4), 4, 4), (_grouped(draw, 25, 27, 26, 4), 26, 4))
    return {}


@quantize_groups.slips(
    signed_maximum="You scale by each group's largest value, but a negative one may be further from zero.",
    top_code_too_high="You divide by 2 ** (bits - 1). The top code is one less: 127 in 8 bits.",
    unsigned_top_code="You divide by 2 ** bits - 1, but half of the codes are needed for negative values.",
    interleaved="Your groups take every few values of a row. A group is a run of neighbours.",
    truncates=TRUNCATES,
    floors=FLOORS,
)
def _slipped_groups(slip: str, weight: Tensor, group_size: int, bits: int) -> tuple[Tensor, Tensor]:
    is_mixed = slip == "interleaved"
    groups = weight.unflatten(1, (group_size, -1)).mT if is_mixed else weight.unflatten(1, (-1, group_size))
    largest = (groups if slip == "signed_maximum" else groups.abs()).amax(2)
    half = 2 ** (bits - 1)
    top = {"top_code_too_high": half, "unsigned_top_code": 2 * half - 1}.get(slip, half - 1)
    scales = torch.where(largest != 0, largest / top, 1.0)
    rounding = {"truncates": torch.trunc, "floors": torch.floor}.get(slip, torch.round)
    codes = rounding(groups / scales.unsqueeze(2)).to(torch.int8)
    return (codes.mT if is_mixed else codes).flatten(1), scales


int8_linear = Exercise(
    reference.int8_linear,
    hints=[
        "Write one output as a sum over the inputs. Which factors are the same in every term?",
        "The scales can wait until after the sum. The zero point belongs to every term. "
        "One product of two codes can reach "
        "32,640, and you add up hundreds of them.",
        "Convert both sets of codes to int32, subtract the zero point from `x`, and multiply the matrices. "
        "Then multiply by both scales, and add the bias last.",
    ],
)


def _layer(draw: Draw, zero_point: int, inputs: int = 5, largest: int = 4) -> tuple[Any, ...]:
    """By default the sums fit even in an int8."""
    x = draw.integers(largest, 3, inputs) + 1
    x[:, 0] = 0
    weight = (draw.integers(largest, 4, inputs) + 1) // 2 + 1
    weight[1::2] *= -1
    return x.to(torch.uint8), 0.3, zero_point, weight.to(torch.int8), 0.1 + draw(4).abs() / 9, draw(4)


@int8_linear.case("small codes, and a zero point of 0", tolerance=1e-4)
def small_codes(answer: Answer, draw: Draw) -> None:
    answer(*_layer(draw, 0))


@int8_linear.case("a zero point of 2", tolerance=1e-4)
def with_zero_point(answer: Answer, draw: Draw) -> None:
    answer(*_layer(draw, 2))


@int8_linear.case(
    "large codes, and 300 inputs",
    cause="A few small codes work, but 300 large ones do not. Codes of `x` and the zero point go up to "
    "255, and the sums into the millions: 8 or 16 bits overflow.",
    control=with_zero_point,
    tolerance=1e-4,
)
def overflows(answer: Answer, draw: Draw) -> None:
    answer(*_layer(draw, 2, inputs=300, largest=250))
    answer(*_layer(draw, 255, inputs=300, largest=250))


@int8_linear.case(
    "a batch of one row",
    cause="It goes wrong for a batch of one row. The result always has the shape (batch, outputs).",
    control=with_zero_point,
    explains_crash=True,
    tolerance=1e-4,
)
def one_row(answer: Answer, draw: Draw) -> None:
    x, *rest = _layer(draw, 2)
    answer(x[:1], *rest)


class _FloatShapes(TorchDispatchMode):
    """Records the shape of every floating-point tensor that an operator returns."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[torch.Size] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.shapes += [t.shape for t in tree_leaves(result) if torch.is_tensor(t) and t.is_floating_point()]
        return result


@int8_linear.case("the product must be in integers")
def in_integers(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    layer = _layer(draw, 2, inputs=37)
    with answer.running(), _FloatShapes() as floats:
        answer.function(*layer)
    message = (
        "You turn the codes into floats before the sum over the inputs. Only the sums may become floats."
    )
    require(not any(37 in shape for shape in floats.shapes), "float_product", message)
    return {}


@int8_linear.slips(
    no_zero_point="You never subtract the zero point from the codes of `x`.",
    adds_zero_point="You add the zero point. To get back to a value, subtract it.",
    zero_point_after_sum="You subtract the zero point once from each sum. It belongs to every code of `x`, "
    "and each of those is multiplied by a weight.",
    subtracts_in_uint8="You subtract the zero point in uint8, so smaller codes wrap round. Widen them first.",
    scaled_bias="You scale the bias too. It is a float already, so add it last.",
    no_bias="You leave out the bias.",
    one_scale="You leave out `x_scale`.",
)
def _slipped_linear(
    slip: str, x: Tensor, x_scale: float, zero_point: int, weight: Tensor, scales: Tensor, bias: Tensor
) -> Tensor:
    shift = {"no_zero_point": 0, "zero_point_after_sum": 0, "adds_zero_point": -zero_point}
    centred = (x if slip == "subtracts_in_uint8" else x.int()) - shift.get(slip, zero_point)
    sums = centred.int() @ weight.int().T - zero_point * (slip == "zero_point_after_sum")
    scales = scales if slip == "one_scale" else scales * x_scale
    return (sums + bias) * scales if slip == "scaled_bias" else sums * scales + bias * (slip != "no_bias")
