import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.reference import dtypes_and_devices as reference

decode_float = Exercise(
    reference.decode_float,
    hints=[
        "Decode the example by hand first. Which three strings do you cut the bits into, and what is each "
        "as a whole number?",
        "The bias follows from the width of the exponent. The fraction's first bit is worth 1/2, the next "
        "1/4, and so on. Two exponents are special: all zeros and all ones.",
        "Read the fraction as an int, and divide by 2 to the power of its length. If the exponent is all "
        "ones, return inf or NaN. If it is 0, drop the leading 1 and count the exponent as 1. Mind the sign "
        "in every branch.",
    ],
)
EXACT = 0.0


def _decode(answer: Answer, *patterns: str) -> None:
    """A pattern has a space between the sign, the exponent and the fraction."""
    for pattern in patterns:
        answer(pattern.replace(" ", ""), len(pattern.split()[1]))


@decode_float.case("float16, with a fraction of 0", tolerance=EXACT)
def powers_of_two(answer: Answer, draw: Draw) -> None:
    _decode(answer, "0 10010 0000000000", "0 01100 0000000000")


@decode_float.case(
    "float16, with a fraction",
    cause="Two powers of two come out right, but not these numbers with a fraction. Its first bit is "
    "worth 1/2, and every exponent but all zeros and all ones is a normal one.",
    control=powers_of_two,
    tolerance=EXACT,
)
def with_fraction(answer: Answer, draw: Draw) -> None:
    _decode(answer, "0 10000 1010000000", "0 01011 0001100111", "0 11110 1111111111", "0 00001 0100000000")


@decode_float.case(
    "negative numbers",
    cause="Positive numbers come out right, but negative ones do not. A first bit of 1 changes the "
    "sign, and nothing else.",
    control=with_fraction,
    tolerance=EXACT,
)
def negative(answer: Answer, draw: Draw) -> None:
    _decode(answer, "1 10001 0110000000", "1 01110 0000000001")


@decode_float.case(
    "other formats",
    cause="float16 works, but other formats do not. The bias and the fraction's scale depend on "
    "their widths.",
    control=negative,
    explains_crash=True,
    tolerance=EXACT,
)
def other_formats(answer: Answer, draw: Draw) -> None:
    _decode(answer, "0 10000001 0100000", "1 10001 11", "0 100 1011", "0 01111111110 011", "0 10 1")


@decode_float.case(
    "long fractions",
    cause="Short fractions come out right, but those of 23 or 52 bits do not. Every bit counts. "
    "Python's own floats hold 52 of them, and `float32` only 23.",
    control=other_formats,
    tolerance=EXACT,
)
def long_fractions(answer: Answer, draw: Draw) -> None:
    _decode(answer, "0 01111011 10011001100110011001101", f"0 0{'1' * 10} {'01' * 26}")


@decode_float.case(
    "subnormal numbers, and zero",
    cause="An exponent of all zeros goes wrong. There is no leading 1 then, and the exponent counts as 1.",
    control=other_formats,
    tolerance=EXACT,
)
def subnormal(answer: Answer, draw: Draw) -> None:
    _decode(answer, "0 00000 1000000000", "0 000 0011", "0 00000000 0000001", "0 00000 0000000000")


@decode_float.case(
    "a negative subnormal number",
    cause="Positive subnormal numbers come out right, but a negative one does not. The sign bit counts "
    "for them too.",
    control=subnormal,
    tolerance=EXACT,
)
def negative_subnormal(answer: Answer, draw: Draw) -> None:
    _decode(answer, "1 00000 0110000000")


@decode_float.case(
    "infinity and NaN",
    cause="An exponent of all ones goes wrong. It is infinity, with its sign, if the fraction is 0, and "
    "otherwise NaN.",
    control=other_formats,
    tolerance=EXACT,
)
def special(answer: Answer, draw: Draw) -> None:
    _decode(
        answer, "0 11111 0000000000", "1 11111 00", "0 11111 0000000001", "1 111 1000", "0 11111111 0000000"
    )


@decode_float.case(
    "the ends of float64's range",
    cause="It goes wrong at the ends of the range of an 11-bit exponent, which is that of Python's own "
    "floats. There, a step on the way can overflow or underflow although the result fits.",
    control=special,
    explains_crash=True,
    tolerance=EXACT,
)
def extremes(answer: Answer, draw: Draw) -> None:
    for sign, exponent, fraction in [("0", 2046, "111"), ("0", 0, "0" * 51 + "1"), ("1", 2047, "000")]:
        answer.catching((OverflowError,), f"{sign}{exponent:011b}{fraction}", 11)


@decode_float.slips(
    no_bias="You use the exponent as it is stored. Take the bias off first.",
    bias_one_too_large="Your numbers are half of what they should be. The bias is 2 ** (width - 1) - 1.",
    bias_of_float16="You use float16's bias of 15 for every format. It depends on the exponent's width.",
    no_leading_one="You leave out the leading 1, which a normal number has but does not store.",
    ignores_sign="You ignore the sign bit.",
    no_subnormals="You treat an exponent of all zeros like any other, so that not even 0 can be written.",
    subnormals_flushed="You return 0 for every exponent of all zeros. With a fraction, it is a "
    "subnormal number.",
    subnormal_exponent="Your subnormal numbers are half of what they should be. Their exponent "
    "is that of the "
    "smallest normal number: 1 - bias.",
    nan_is_inf="An exponent of all ones is infinity only if the fraction is 0. Otherwise it is NaN.",
    top_exponent_is_31="You take 31 for the reserved exponent in every format. That is all ones "
    "only in five bits.",
    unsigned_inf="Infinity has a sign too.",
    fraction_not_scaled="You use the fraction as a whole number. Its first bit is worth 1/2, the next 1/4, "
    "and so on.",
    fraction_of_float16="You divide the fraction by 1024 in every format. That is right only for ten bits.",
    no_specials="You treat an exponent of all ones like any other. It is kept for infinity and NaN.",
)
def slipped_decoding(slip: str, bits: str, exponent_bits: int) -> float:
    sign = -1 if bits[0] == "1" and slip != "ignores_sign" else 1
    exponent, digits = int(bits[1 : 1 + exponent_bits], 2), bits[1 + exponent_bits :]
    scale = {"fraction_not_scaled": 1, "fraction_of_float16": 1024}.get(slip, 2 ** len(digits))
    fraction, half = int(digits, 2) / scale, 2 ** (exponent_bits - 1)
    bias = {"no_bias": 0, "bias_one_too_large": half, "bias_of_float16": 15}.get(slip, half - 1)
    if exponent == {"top_exponent_is_31": 31, "no_specials": -1}.get(slip, 2 * half - 1):
        infinity = math.inf if slip == "unsigned_inf" else sign * math.inf
        return math.nan if fraction and slip != "nan_is_inf" else infinity
    if exponent == 0 and slip != "no_subnormals":
        return (
            sign * fraction * (slip != "subnormals_flushed") * 2.0 ** ((slip != "subnormal_exponent") - bias)
        )
    return sign * ((slip != "no_leading_one") + fraction) * 2.0 ** (exponent - bias)


promoted_dtypes = Prediction(
    reference.promoted_dtypes,
    hints=[
        "Work from the inside out, and note for each operand its kind, its width, and whether it has axes.",
        "Three of the expressions have an inner step. Give its result a dtype and a shape before you go on.",
        "For each operation, cross out every operand that is not of the highest kind. If a vector is left, "
        "cross out whatever has no axes too. What is left decides, whether or not the values will fit.",
    ],
)


@promoted_dtypes.items_measured_by
def _promotion(compute: Callable[..., Tensor]) -> torch.dtype:
    dtypes = {"pixels": torch.uint8, "ids": torch.int64, "mask": torch.bool}
    dtypes |= {"half": torch.float16, "brain": torch.bfloat16}
    return compute(**{name: torch.ones(3, dtype=dtype) for name, dtype in dtypes.items()}).dtype


_promotion(
    "pixels * 2",
    "python_int",
    lambda pixels, **_: pixels * 2,
    "Both are integers. Does a Python number have a say in the width, even if the result will not fit?",
)
_promotion(
    "pixels * 2.0",
    "python_float",
    lambda pixels, **_: pixels * 2.0,
    "The Python number is of the higher kind, but it has no width of its own. Which one does PyTorch use?",
)
_promotion(
    "pixels - mask.sum()",
    "sum_has_no_axes",
    lambda pixels, mask, **_: pixels - mask.sum(),
    "The sum is an int64. But what is its shape, and how much say does such a tensor have?",
)
_promotion(
    "pixels - ids",
    "two_integer_vectors",
    lambda pixels, ids, **_: pixels - ids,
    "Both are of one kind, and both have axes. The result must be able to hold either.",
)
_promotion(
    "ids * brain",
    "kind_before_width",
    lambda ids, brain, **_: ids * brain,
    "The kind is settled first. The width of an operand of a lower kind does not count at all.",
)
_promotion(
    "half * (ids / 2)",
    "true_division",
    lambda half, ids, **_: half * (ids / 2),
    "Start with the brackets. What does `/` make of two integers, and does that result have axes?",
)
_promotion(
    "half - ids.double().mean()",
    "mean_has_no_axes",
    lambda half, ids, **_: half - ids.double().mean(),
    "The mean is a float64. But what is its shape, and how much say does such a tensor have?",
)
_promotion(
    "mask + mask",
    "bools_stay_bools",
    lambda mask, **_: mask + mask,
    "`sum` counts bools, but `+` follows the rule of promotion. Is either operand of a higher kind?",
)


stretch_contrast = Exercise(
    reference.stretch_contrast,
    hints=[
        "Follow the pixels 100, 131 and 250 through the function with a gain of 1.6, and print each step.",
        "Three things go wrong: one in the subtraction, and two in the cast back to `uint8`.",
        "Convert to floats before any arithmetic. Before you convert back, round, and limit the values to "
        "the range of `uint8`.",
    ],
)


@stretch_contrast.starter
def broken_contrast(image: Tensor, gain: float) -> Tensor:
    stretched = 128 + gain * (image - 128)
    return stretched.to(torch.uint8)


def _pixels(*values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.uint8)


@stretch_contrast.case("pixels from 128 up")
def high_pixels(answer: Answer, draw: Draw) -> None:
    answer(_pixels(128, 132, 200), 0.5)


@stretch_contrast.case(
    "pixels below 128",
    cause="Pixels from 128 up come out right, but lower ones do not. `uint8` holds no negative numbers, "
    "so a difference such as 100 - 128 wraps round in it.",
    control=high_pixels,
)
def low_pixels(answer: Answer, draw: Draw) -> None:
    answer(_pixels(100, 126, 0), 0.5)


@stretch_contrast.case(
    "results between two values",
    cause="Whole results come out right, but not those between two values. Each must go to the nearest "
    "value, and a cast to an integer only cuts the fraction off.",
    control=low_pixels,
)
def rounding(answer: Answer, draw: Draw) -> None:
    answer(_pixels(129, 130, 127, 125), 1.6)


@stretch_contrast.case(
    "results above 255",
    cause="It goes wrong for results near 255 and above. Any result above 255 must become 255, and a "
    "cast to `uint8` does not do that.",
    control=rounding,
)
def above_range(answer: Answer, draw: Draw) -> None:
    answer(_pixels(190, 192, 250), 2.0)


@stretch_contrast.case(
    "results below 0",
    cause="It goes wrong for results of 0 and below. Any result below 0 must become 0, and a cast to "
    "`uint8` does not do that.",
    control=above_range,
)
def below_range(answer: Answer, draw: Draw) -> None:
    answer(_pixels(64, 63, 5), 2.0)


@stretch_contrast.case(
    "the smallest and the largest gain",
    cause="Gains near 1 work, but a gain of 0, or of several hundred, does not.",
    control=below_range,
    explains_crash=True,
)
def extreme_gains(answer: Answer, draw: Draw) -> None:
    for gain in (0.0, 3.0, 400.0, 1000.0):
        answer(_pixels(120, 127, 128, 140, 250, 3), gain)


@stretch_contrast.case(
    "a gain that is an int",
    cause="A gain such as `3` goes wrong, where `3.0` works. Pixels times an int are still integers, "
    "and a narrow integer dtype overflows.",
    control=below_range,
)
def whole_gain(answer: Answer, draw: Draw) -> None:
    answer(_pixels(120, 140, 250, 3), 3)
    answer(_pixels(127, 128, 250, 3), 400)


@stretch_contrast.case(
    "every pixel value",
    cause="A few pixels work, but not a matrix of all 256 values, with a gain such as 1.337. Some "
    "results are then close to a tie, and need more digits than a 16-bit float has.",
    control=below_range,
)
def all_pixels(answer: Answer, draw: Draw) -> None:
    for gain in (1.337, 0.613):
        answer(torch.arange(256).to(torch.uint8).view(8, 32), gain)


@stretch_contrast.case(
    "three axes, and none",
    cause="Vectors and matrices work, but an image with three axes, or with none, does not.",
    control=all_pixels,
    explains_crash=True,
)
def image_shapes(answer: Answer, draw: Draw) -> None:
    answer(draw.integers(256, 3, 1, 4).to(torch.uint8), 1.6)
    answer(_pixels(100)[0], 1.6)


TERM, TERMS = 1 / 256, 10**6
STALLING = (
    "A total still moves where the gap equals the term, and stops where the term is exactly half of it."
)
million_sums = Prediction(
    reference.million_sums,
    hints=[
        "With f bits of fraction, how wide is the gap between neighbouring floats just above 1? And just "
        "above 2, or 1/2?",
        "The total stalls at the first power of two where the term is only half of the gap: that is a tie, "
        "and it goes back to the even neighbour. A cast rounds just once.",
        "Just above 2**k, the gap is 2**(k - f). Solve for the k at which that is 2/256, and see whether the "
        "total ever gets there. For the casts, find the gap between 2048 and 4096, and its nearest multiple.",
    ],
)


@cache
def _running_total(dtype: torch.dtype) -> float:
    if dtype == torch.float32:
        return float(np.add.accumulate(np.full(TERMS, TERM, dtype=np.float32))[-1])
    total = 0.0
    for _ in range(TERMS):
        total, before = torch.tensor(total + TERM).to(dtype).item(), total
        if total == before:
            break
    return total


def _cast_total(dtype: torch.dtype) -> float:
    return torch.tensor(_running_total(torch.float32)).to(dtype).item()


for _name, _why in {
    "float32": "With 23 bits of fraction, how wide is the gap near the true sum? Is any "
    "addition rounded at all?",
    "float16": "It has 10 bits of fraction, and a term of 1 stalled it at 2048. This term is smaller.",
    "bfloat16": "It has 7 bits of fraction.",
    "float8_e4m3fn": "It has 3 bits of fraction, and stalls long before it reaches its largest value.",
    "float8_e5m2": "Its range is no help here. It has 2 bits of fraction.",
}.items():
    _measure = partial(_running_total, getattr(torch, _name))
    million_sums.item(f"a running total in {_name}", f"running_{_name}", _measure, f"{_why} {STALLING}")
for _name, _bits in (("float16", 10), ("bfloat16", 7)):
    million_sums.item(
        f"the float32 total, cast to {_name}",
        f"cast_to_{_name}",
        partial(_cast_total, getattr(torch, _name)),
        f"Between 2048 and 4096 there are 2**{_bits} equal steps. A cast goes to the nearest one.",
    )


ADDING_UP = ["sum", "nansum", "cumsum", "sum_to_size", "mean", "nanmean", "trace", "norm", "linalg_norm"]
ADDING_UP += ["linalg_vector_norm", "trapezoid", "avg_pool1d", "adaptive_avg_pool1d", "conv1d", "bincount"]
PRODUCTS = ["matmul", "dot", "vdot", "inner", "mv", "mm", "bmm", "addmm", "addmv", "einsum", "tensordot"]
stable_sum = Exercise(
    reference.stable_sum,
    barred=[
        Bar([*ADDING_UP, *PRODUCTS, "linear", "linalg_vecdot"], "It may add in a wider dtype. Use `+`."),
        Bar(
            ["item", "tolist", "numpy", "__array__", "__float__"],
            "Keep the numbers in tensors of `x`'s dtype.",
        ),
    ],
    hints=[
        "An addition loses little when its two sides are of about the same size. How can you keep them so?",
        "The lesson's groups helped, but a total of 50 terms still dwarfs one term. What if the groups were "
        "smaller, and their subtotals were grouped in turn?",
        "While more than one number is left, add the first half of the vector to the second half. If the "
        "length is odd, carry the extra number over to the next round.",
    ],
    seconds=30,
)


class _FloatDtypes(TorchDispatchMode):
    """Records the dtype of every floating-point tensor that an operator returns."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[torch.dtype] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        self.seen |= {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
        return result


def _whole_numbers(length: int) -> Tensor:
    """Small enough for every partial sum to be exact in float16, and each one leaves its mark."""
    return torch.arange(1, length + 1, dtype=torch.float16) * 3 + 1


def _sum_in_own_dtype(answer: Answer, x: Tensor) -> None:
    with answer.running(), _FloatDtypes() as made, suppress(Exception):  # The second call reports any error.
        answer.function(x.clone())
    others = ", ".join(sorted(map(str, made.seen - {x.dtype})))
    message = (
        f"You make a tensor of {others} for an input of {x.dtype}. Stay in the input's dtype: `torch.zeros` "
        "gives float32, where `x.new_zeros` does not."
    )
    require(not others, "other_dtype", message, f"the vector had {len(x)} numbers")
    answer(x)


@stable_sum.case("a few whole numbers", tolerance=EXACT)
def even_lengths(answer: Answer, draw: Draw) -> None:
    for length in (2, 4, 16):
        _sum_in_own_dtype(answer, _whole_numbers(length))


@stable_sum.case(
    "each dtype",
    cause="Up to 16 numbers in `float16` add up right, but not 64 ones in each of the three dtypes.",
    control=even_lengths,
    explains_crash=True,
    tolerance=EXACT,
)
def each_dtype(answer: Answer, draw: Draw) -> None:
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        _sum_in_own_dtype(answer, torch.ones(64, dtype=dtype))


@stable_sum.case(
    "lengths that do not halve evenly",
    cause="A length that is a power of two works, but others do not. Every number must be added exactly "
    "once, also where a length does not halve evenly.",
    control=even_lengths,
    explains_crash=True,
    tolerance=EXACT,
)
def odd_lengths(answer: Answer, draw: Draw) -> None:
    for length in (3, 5, 6, 13, 22):
        _sum_in_own_dtype(answer, _whole_numbers(length))


@stable_sum.case(
    "one number, and none",
    cause="A vector of one number, or of none, goes wrong. The sum of no numbers is 0.",
    control=odd_lengths,
    explains_crash=True,
    tolerance=EXACT,
)
def shortest(answer: Answer, draw: Draw) -> None:
    answer(_whole_numbers(1))
    answer(_whole_numbers(0))


@stable_sum.case(
    "negative numbers, in a strided view",
    cause="It goes wrong for negative numbers, or for a vector that is not contiguous.",
    control=odd_lengths,
    explains_crash=True,
    tolerance=EXACT,
)
def signed(answer: Answer, draw: Draw) -> None:
    answer((_whole_numbers(20) - 40)[::2])


def _require_accuracy(answer: Answer, x: Tensor) -> None:
    total, exact = answer(x).item(), x.double().sum().item()
    allowed = 3 * torch.finfo(x.dtype).eps * x.double().abs().sum().item()
    require(
        abs(total - exact) <= allowed,
        "rounding_builds_up",
        "Short sums are right, but a long one is further off than is allowed. In floating point, a "
        "small term is rounded, or lost, when it is added to a much larger total.",
        f"the true sum is {exact:.6g} and yours is {total:.6g}; an error of {allowed:.2g} is allowed",
    )


@stable_sum.case("thousands of small numbers")
def long_vectors(answer: Answer, draw: Draw) -> dict[str, Any]:
    _require_accuracy(answer, torch.full((3000,), 0.01, dtype=torch.bfloat16))
    _require_accuracy(answer, torch.full((3000,), 1.06, dtype=torch.bfloat16))
    _require_accuracy(answer, (draw(2501).abs() / 100).half())
    _require_accuracy(answer, torch.full((3333,), 0.1))
    # Each of the small terms is lost if it meets the 1 alone.
    _require_accuracy(answer, torch.cat([torch.ones(1), torch.full((999,), 0.4 * torch.finfo().eps)]))
    return {}


class Sample(NamedTuple):
    pixels: Any
    label: Any


move_batch = Exercise(
    reference.move_batch,
    hints=[
        "What is inside a container is a batch again. What are the cases in which there is nothing to open?",
        "Ask with `isinstance` whether you have a tensor, a dict, a list or a tuple, and build a "
        "new container "
        "of the same type. `is_floating_point()` tells which tensors to cast.",
        "For a tensor, return the result of `.to`. For a container, call yourself on each item. "
        "A named tuple "
        "has a `_fields` attribute, and takes its items as separate arguments. Return anything "
        "else as it is.",
    ],
    compared=False,
    mutates=True,  # Not allowed, but `_move` sees it better.
)


def _require_moved(given: Any, got: Any, device: str, dtype: torch.dtype | None, where: str) -> None:
    kinds = f"is of type {type(got).__name__}, and it was given as {type(given).__name__}"
    require(got is not None or given is None, "no_return", f"`{where}` is None. Is a `return` missing?")
    if isinstance(given, Tensor):
        require(isinstance(got, Tensor), "wrong_type", f"`{where}` {kinds}.")
        _require_moved_tensor(given, got, device, dtype, where)
    elif isinstance(given, dict | list | tuple):
        require(
            type(got) is type(given), "container_changed", f"`{where}` {kinds}. Keep each container's type."
        )
        keys, new_keys = (
            list(side) if isinstance(side, dict) else [*range(len(side))] for side in (given, got)
        )
        require(
            keys == new_keys, "items_lost", f"`{where}` does not have the items that it had, in their order."
        )
        for key in keys:
            _require_moved(given[key], got[key], device, dtype, f"{where}[{key!r}]")
    else:
        message = f"`{where}` was {given!r}, and has changed. What is no tensor or container stays as it is."
        require(type(got) is type(given) and got == given, "other_value_changed", message)


def _require_moved_tensor(
    given: Tensor, got: Tensor, device: str, dtype: torch.dtype | None, where: str
) -> None:
    message = f"`{where}` is still on {got.device}. Every branch must keep the result of a `.to(device)`."
    require(got.device.type == device, "not_moved", message)
    if not given.is_floating_point():
        message = (
            f"`{where}` was {given.dtype}, and is now {got.dtype}. Labels and masks must keep their dtype."
        )
        require(got.dtype == given.dtype, "casts_integers", message)
    elif dtype is None:
        message = f"`{where}` was {given.dtype}, and is now {got.dtype}. With no `dtype`, nothing is cast."
        require(got.dtype == given.dtype, "casts_unasked", message)
    else:
        advice = "That holds inside every container too." if where != "result" else ""
        message = (
            f"`{where}` was {given.dtype}, and is {got.dtype}. Every float should become {dtype}. {advice}"
        )
        require(got.dtype == dtype, "float_not_cast", message.strip())
    is_same = got.shape == given.shape and (got.is_meta or torch.equal(got, given.to(got.dtype)))
    require(is_same, "wrong_values", f"`{where}` does not have the shape and the values that it had.")
    needs_nothing = (given.device, given.dtype) == (got.device, got.dtype)
    message = f"`{where}` needed no change, and you copied it. `.to` hands such a tensor back as it is."
    require(not needs_nothing or got.data_ptr() == given.data_ptr(), "needless_copy", message)


def _move(answer: Answer, batch: Any, device: str, dtype: torch.dtype | None = None) -> None:
    before = repr(batch)
    where = torch.device(device) if dtype else device
    moved = answer(batch, where, dtype) if dtype else answer(batch, where)
    message = "Your answer changes the batch that it is given. Build new containers."
    require(repr(batch) == before, "changed_input", message)
    _require_moved(batch, moved, device, dtype, "result")


@move_batch.case("a dict of tensors")
def flat_dict(answer: Answer, draw: Draw) -> None:
    _move(answer, {"pixels": draw(2, 3), "labels": torch.tensor([4, 1])}, "meta")


@move_batch.case(
    "a tensor by itself",
    cause="A dict of tensors works, but a tensor by itself does not. That is a batch too.",
    control=flat_dict,
    explains_crash=True,
)
def bare_tensor(answer: Answer, draw: Draw) -> None:
    _move(answer, draw(2, 3), "meta")


@move_batch.case(
    "a list and a tuple",
    cause="A dict works, but a list or a tuple does not. Each keeps its type, and its items are batches "
    "again.",
    control=bare_tensor,
    explains_crash=True,
)
def sequences(answer: Answer, draw: Draw) -> None:
    _move(answer, [draw(2), draw(3, dtype=torch.float64)], "meta")
    _move(answer, (draw(2), draw(3), draw(1)), "meta")


@move_batch.case(
    "containers inside containers",
    cause="Flat containers work, but not containers inside containers. They can be empty, or an "
    "`OrderedDict`, and a dict can have keys of any type.",
    control=sequences,
    explains_crash=True,
)
def nested(answer: Answer, draw: Draw) -> None:
    _move(answer, OrderedDict(second=draw(2), first=[draw(3)]), "meta")
    _move(answer, {"views": [draw(2), (draw(3), {"deep": draw(1)})], "none": [], 7: {}}, "meta")


@move_batch.case(
    "names and numbers among the tensors",
    cause="Something that is neither a tensor nor a container goes wrong. It should stay as it is.",
    control=nested,
    explains_crash=True,
)
def other_values(answer: Answer, draw: Draw) -> None:
    _move(
        answer,
        {"pixels": draw(2), "files": ["a.png", "b.png"], "epoch": 3, "rate": 0.5, "mask": None},
        "meta",
    )


@move_batch.case("a dtype")
def with_dtype(answer: Answer, draw: Draw) -> None:
    _move(answer, draw(2), "meta", torch.float16)


@move_batch.case("a dtype, for tensors inside containers")
def nested_dtype(answer: Answer, draw: Draw) -> None:
    floats = [draw(2, dtype=dtype) for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16)]
    narrow = (torch.tensor([9], dtype=dtype) for dtype in (torch.uint8, torch.int8, torch.int16, torch.int32))
    others = (torch.tensor([257, 1]), torch.tensor([True]), *narrow)
    for device in ("meta", "cpu"):
        _move(answer, {"floats": floats, "others": others}, device, torch.bfloat16)
    _move(answer, (draw(2), OrderedDict(brain=draw(2, dtype=torch.bfloat16))), "cpu", torch.float64)


@move_batch.case("tensors that are in place already")
def in_place_already(answer: Answer, draw: Draw) -> None:
    _move(answer, [draw(2), torch.tensor([1]), draw(2, 3).T], "cpu")
    _move(answer, [draw(2)], "cpu", torch.float32)


@move_batch.case(
    "a named tuple",
    cause="Plain tuples work, but a named tuple does not. Its class takes the items as separate "
    "arguments, not as one iterable.",
    control=nested,
    explains_crash=True,
)
def named_tuple(answer: Answer, draw: Draw) -> None:
    _move(answer, [Sample(draw(2, 3), torch.tensor(4))], "meta")
    _move(answer, Sample(draw(2, 3), torch.tensor(4)), "cpu", torch.float16)


@move_batch.case(
    "a named tuple that holds a list and a name",
    cause="A named tuple of tensors works, but not one that holds other things. Its items are batches again.",
    control=named_tuple,
    explains_crash=True,
)
def nested_named_tuple(answer: Answer, draw: Draw) -> None:
    _move(answer, Sample([draw(2), draw(3)], "cat"), "meta", torch.float16)
