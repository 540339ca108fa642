import copy
import math
from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from tests.answers import right, wrong


@right("decode_float")
def decode_with_shifts(bits, exponent_bits):
    word, width = int(bits, 2), len(bits) - 1 - exponent_bits
    digits, exponent = word & (1 << width) - 1, word >> width & (1 << exponent_bits) - 1
    if exponent == (1 << exponent_bits) - 1:
        size = math.nan if digits else math.inf
    else:
        size = math.ldexp(
            digits + (bool(exponent) << width), max(exponent, 1) - width + 1 - (1 << exponent_bits - 1)
        )
    return -size if bits[0] == "1" else size


@right("promoted_dtypes")
def dtypes_by_their_short_names():
    return {
        "pixels * 2": torch.uint8,
        "pixels * 2.0": torch.float,
        "pixels - mask.sum()": torch.uint8,
        "pixels - ids": torch.long,
        "ids * brain": torch.bfloat16,
        "half * (ids / 2)": torch.float,
        "half - ids.double().mean()": torch.half,
        "mask + mask": torch.bool,
    }


@right("stretch_contrast")
def contrast_by_table(image, gain):
    table = [min(255, max(0, round(128 + gain * (value - 128)))) for value in range(256)]
    return torch.tensor(table, dtype=torch.uint8)[image.long()]


@wrong("stretch_contrast", "above_range")
def contrast_not_clamped(image, gain):
    return (128 + gain * (image.float() - 128)).round().long().byte()


@right("million_sums")
def sums_from_the_bits():
    fraction_bits = {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}
    totals = {f"a running total in {name}": 2.0 ** (bits + 1) / 256 for name, bits in fraction_bits.items()}
    for name, gap in (("float16", 2), ("bfloat16", 16)):
        totals[f"the float32 total, cast to {name}"] = round(3906.25 / gap) * gap
    return totals | {"a running total in float32": 1e6 / 256}


@right("stable_sum")
def sum_by_recursion(x):
    if len(x) < 2:
        return x[0] if len(x) else torch.tensor(0, dtype=x.dtype)
    return sum_by_recursion(x[: len(x) // 2]) + sum_by_recursion(x[len(x) // 2 :])


@right("stable_sum")
def sum_padded_to_even(x):
    while len(x) != 1:
        x = F.pad(x, (0, len(x) % 2 if len(x) else 2))
        x = x[::2] + x[1::2]
    return x.squeeze(0)


@wrong("stable_sum", "odd_lengths")
def sum_drops_the_odd_one(x):
    while len(x) > 1:
        x = x[: len(x) // 2] + x[len(x) // 2 : len(x) // 2 * 2]
    return x[0]


@wrong("stable_sum", "barred")
def sum_by_product(x):
    return x @ torch.ones_like(x)


@wrong("stable_sum", "barred")
def sum_in_python_floats(x):
    return torch.tensor(math.fsum(x), dtype=x.dtype)


@right("move_batch")
def move_by_pytree(batch, device, dtype=None):
    def move(tensor):
        return (tensor.to(dtype) if dtype and tensor.dtype.is_floating_point else tensor).to(device)

    return tree_map_only(torch.Tensor, move, batch)


@wrong("move_batch", "casts_integers")
def move_casts_everything(batch, device, dtype=None):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, dtype), batch)


@wrong("move_batch", "not_moved")
def move_drops_the_result(batch, device, dtype=None):
    move_by_pytree(batch, device, dtype)
    return batch


@wrong("move_batch", "needless_copy")
def move_clones(batch, device, dtype=None):
    return tree_map_only(torch.Tensor, torch.clone, move_by_pytree(batch, device, dtype))


@wrong("move_batch", "changed_input")
def move_in_place(batch, device, dtype=None):
    batch.update(move_by_pytree(batch, device, dtype))
    return batch


@wrong("move_batch", "container_changed")
def move_makes_lists(batch, device, dtype=None):
    moved = move_by_pytree(batch, device, dtype)
    return list(moved) if isinstance(moved, tuple) else moved


@wrong("move_batch", "named_tuple")
def move_feeds_a_generator(batch, device, dtype=None):
    if isinstance(batch, list | tuple):
        return type(batch)(move_feeds_a_generator(item, device, dtype) for item in batch)
    return move_by_pytree(batch, device, dtype)


@right("decode_float")
def decode_first(bits, exponent_bits):
    sign = -1.0 if bits[0] == "1" else 1.0
    e, tail = int(bits[1 : 1 + exponent_bits], 2), bits[1 + exponent_bits :]
    f, bias = int(tail, 2) / 2 ** len(tail), 2 ** (exponent_bits - 1) - 1
    if e == 2**exponent_bits - 1:
        return sign * math.inf if f == 0 else math.nan
    return sign * f * 2.0 ** (1 - bias) if e == 0 else sign * (1 + f) * 2.0 ** (e - bias)


@right("decode_float")
def decode_fractions(bits, exponent_bits):
    e, m = bits[1 : 1 + exponent_bits], bits[1 + exponent_bits :]
    if "0" not in e:
        size = float("nan" if "1" in m else "inf")
    else:
        power = max(int(e, 2), 1) - int("1" * (exponent_bits - 1), 2) - len(m)
        size = float(int(("1" if "1" in e else "0") + m, 2) * Fraction(2) ** power)
    return -size if bits[0] == "1" else size


def dec(bits, w, bug):
    sign = -1 if bits[0] == "1" else 1
    e, tail = int(bits[1 : 1 + w], 2), bits[1 + w :]
    f = int(tail, 2) / 2 ** len(tail)
    bias = {"bias15": 15, "bias+1": 2 ** (w - 1)}.get(bug, 2 ** (w - 1) - 1)
    if bug == "ten":
        f = int(tail, 2) / 1024
    if bug == "half":
        f = sum(int(b) * 2**-i for i, b in enumerate(tail))
    if e == (31 if bug == "31" else 2**w - 1) and bug != "noinf":
        return (math.inf if bug == "posinf" else sign * math.inf) if f == 0 or bug == "nonan" else math.nan
    if e == 0 and bug != "nosub":
        if bug == "zero" and f == 0:
            return 0.0
        return sign * f * 2.0 ** ((0 if bug == "sub0" else 1) - bias)
    return sign * (1 + f) * 2.0 ** (e - bias)


@wrong("decode_float", "bias_of_float16")
def decode_bias_15(bits, exponent_bits):
    """The bias is always 15."""
    return dec(bits, exponent_bits, "bias15")


@wrong("decode_float", "bias_one_too_large")
def decode_bias_too_big(bits, exponent_bits):
    """The bias lacks its -1."""
    return dec(bits, exponent_bits, "bias+1")


@wrong("decode_float", "fraction_of_float16")
def decode_ten_bits(bits, exponent_bits):
    """The fraction is always divided by 1024."""
    return dec(bits, exponent_bits, "ten")


@wrong("decode_float", "with_fraction")
def decode_first_bit_worth_one(bits, exponent_bits):
    """enumerate starts at 0, so the first fraction bit is worth 1."""
    return dec(bits, exponent_bits, "half")


@wrong("decode_float", "top_exponent_is_31")
def decode_top_is_31(bits, exponent_bits):
    """The reserved exponent is always 31."""
    return dec(bits, exponent_bits, "31")


@wrong("decode_float", "unsigned_inf")
def decode_unsigned_inf(bits, exponent_bits):
    """Infinity loses its sign."""
    return dec(bits, exponent_bits, "posinf")


@wrong("decode_float", "nan_is_inf")
def decode_no_nan(bits, exponent_bits):
    """NaN is read as infinity."""
    return dec(bits, exponent_bits, "nonan")


@wrong("decode_float", "no_subnormals")
def decode_no_subnormals(bits, exponent_bits):
    """An all-zero exponent keeps the leading 1."""
    return dec(bits, exponent_bits, "nosub")


@wrong("decode_float", "subnormal_exponent")
def decode_subnormal_power(bits, exponent_bits):
    """Subnormals use 0 - bias."""
    return dec(bits, exponent_bits, "sub0")


@right("decode_float")
def decode_plain_zero(bits, exponent_bits):
    return dec(bits, exponent_bits, "zero")


@wrong("decode_float", "long_fractions")
def decode_through_float32(bits, exponent_bits):
    """Goes through a float32 tensor, and loses digits."""
    return torch.tensor(decode_first(bits, exponent_bits)).item()


@right("promoted_dtypes")
def promoted_first():
    return {
        "pixels * 2": torch.uint8,
        "pixels * 2.0": torch.float32,
        "pixels - mask.sum()": torch.uint8,
        "pixels - ids": torch.int64,
        "ids * brain": torch.bfloat16,
        "half * (ids / 2)": torch.float32,
        "half - ids.double().mean()": torch.float16,
        "mask + mask": torch.bool,
    }


@right("promoted_dtypes")
def promoted_aliases():
    return promoted_first() | {"pixels - ids": torch.long, "pixels * 2.0": torch.float}


@wrong("promoted_dtypes", "bools_stay_bools")
def promoted_bools_count():
    """Thinks that bools add as in Python."""
    return promoted_first() | {"mask + mask": torch.int64}


@wrong("promoted_dtypes", "sum_has_no_axes")
def promoted_ignores_rank():
    """Lets a tensor with no axes widen the result."""
    return promoted_first() | {
        "pixels - mask.sum()": torch.int64,
        "half - ids.double().mean()": torch.float64,
    }


@wrong("promoted_dtypes", "python_float")
def promoted_python_double():
    """Thinks that a Python float gives float64."""
    return promoted_first() | {"pixels * 2.0": torch.float64}


@wrong("promoted_dtypes", "true_division")
def promoted_division_stays_integer():
    """Forgets that / gives float32."""
    return promoted_first() | {"half * (ids / 2)": torch.float16}


@right("stretch_contrast")
def stretch_first(image, gain):
    return (128 + gain * (image.float() - 128)).round().clamp(0, 255).to(torch.uint8)


@right("stretch_contrast")
def stretch_table(image, gain):
    table = [min(255, max(0, round(128 + gain * (p - 128)))) for p in range(256)]
    return torch.tensor(table, dtype=torch.uint8, device=image.device)[image.long()]


@right("stretch_contrast")
def stretch_add_half(image, gain):
    return (128.5 + gain * (image.long() - 128)).clip(0, 255).byte()


@wrong("stretch_contrast", "rounding")
def stretch_no_round(image, gain):
    """Truncates."""
    return (128 + gain * (image.float() - 128)).clamp(0, 255).byte()


@wrong("stretch_contrast", "above_range")
def stretch_no_clamp(image, gain):
    """Does not clamp."""
    return (128 + gain * (image.float() - 128)).round().byte()


@wrong("stretch_contrast", "low_pixels")
def stretch_late_float(image, gain):
    """Converts after the subtraction has wrapped."""
    return (128 + gain * (image - 128).float()).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "below_range")
def stretch_top_only(image, gain):
    """Clamps only at the top, as the lesson does."""
    return (128 + gain * (image.float() - 128)).round().clamp(max=255).byte()


@wrong("stretch_contrast", "whole_gain")
def stretch_int16(image, gain):
    """int16 overflows for a large int gain."""
    return (128 + gain * (image.short() - 128)).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "all_pixels")
def stretch_half(image, gain):
    """float16 is too coarse to find the nearest value."""
    return (128 + gain * (image.half() - 128)).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "wrong_dtype")
def stretch_stays_float(image, gain):
    """Returns floats."""
    return (128 + gain * (image.float() - 128)).round().clamp(0, 255)


@wrong("stretch_contrast", "above_range")
def stretch_clamp_256(image, gain):
    """Clamps to 256, which wraps to 0."""
    return (128 + gain * (image.float() - 128)).round().clamp(0, 256).byte()


@wrong("stretch_contrast", "above_range")
def stretch_clamp_dropped(image, gain):
    """Throws away the result of clamp."""
    y = (128 + gain * (image.float() - 128)).round()
    y.clamp(0, 255)
    return y.byte()


@wrong("stretch_contrast", "changed_input")
def stretch_in_place(image, gain):
    """Changes its argument."""
    return image.copy_(stretch_first(image, gain))


RUN, CAST = "a running total in ", "the float32 total, cast to "
BITS = {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}


@right("million_sums")
def million_first():
    return {
        RUN + "float32": 3906.25,
        RUN + "float16": 8,
        RUN + "bfloat16": 1,
        RUN + "float8_e4m3fn": 1 / 16,
        RUN + "float8_e5m2": 1 / 32,
        CAST + "float16": 3906,
        CAST + "bfloat16": 3904,
    }


@right("million_sums")
def million_formula():
    return million_first() | {RUN + k: 2.0 ** (f + 1 - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_stalls_early():
    """Stalls where the gap equals the term."""
    return million_first() | {RUN + k: 2.0 ** (f - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_stalls_late():
    """Takes 'less than half of the gap' literally, and forgets the tie."""
    return million_first() | {RUN + k: 2.0 ** (f + 2 - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_as_for_ones():
    """Copies the stalls for a term of 1."""
    return million_first() | {RUN + "float16": 2048, RUN + "bfloat16": 256}


@wrong("million_sums", "cast_to_float16")
def million_cast_exact():
    """Thinks that a cast loses nothing."""
    return million_first() | {CAST + "float16": 3906.25, CAST + "bfloat16": 3906.25}


@right("stable_sum")
def sum_first(x):
    if len(x) == 0:
        return x.new_zeros(())
    while len(x) > 1:
        if len(x) % 2:
            x = torch.cat([x, x.new_zeros(1)])
        x = x[0::2] + x[1::2]
    return x[0]


@right("stable_sum")
def sum_recursive(x):
    if len(x) <= 1:
        return x[0].clone() if len(x) else torch.tensor(0.0, dtype=x.dtype, device=x.device)
    return sum_recursive(x[: len(x) // 2]) + sum_recursive(x[len(x) // 2 :])


@right("stable_sum")
def sum_kahan(x):
    total, lost = x.new_zeros(()), x.new_zeros(())
    for term in x:
        y = term - lost
        t = total + y
        lost = (t - total) - y
        total = t
    return total


@right("stable_sum")
def sum_groups_of_four(x):
    parts = list(x) or [x.new_zeros(())]
    while len(parts) > 1:
        parts = [sum(parts[i : i + 4]) for i in range(0, len(parts), 4)]
    return parts[0]


@right("stable_sum")
def sum_zero_made_then_cast(x):
    return sum_first(x) if len(x) else torch.tensor(0).to(x)


@wrong("stable_sum", "rounding_builds_up")
def sum_running(x):
    """A running total stalls."""
    return sum(x, x.new_zeros(()))


@wrong("stable_sum", "rounding_builds_up")
def sum_two_levels(x):
    """The lesson's two levels of groups are not accurate enough."""
    return sum((sum(group, x.new_zeros(())) for group in x.split(50)), x.new_zeros(()))


@wrong("stable_sum", "rounding_builds_up")
def sum_sorted(x):
    """Sorts, but is still a running total."""
    return sum(x[x.abs().argsort()], x.new_zeros(()))


@wrong("stable_sum", "odd_lengths")
def sum_drops_odd(x):
    """Drops the odd element."""
    while len(x) > 1:
        n = len(x) // 2
        x = x[:n] + x[n : 2 * n]
    return x[0] if len(x) else x.new_zeros(())


@wrong("stable_sum", "other_dtype")
def sum_pad_float32(x):
    """Pads with float32 zeros, which promotes everything."""
    while len(x) > 1:
        if len(x) % 2:
            x = torch.cat([x, torch.zeros(1)])
        x = x[0::2] + x[1::2]
    return x[0] if len(x) else x.new_zeros(())


@wrong("stable_sum", "other_dtype")
def sum_widened(x):
    """Adds in float64."""
    return sum_first(x.double()).to(x.dtype)


@wrong("stable_sum", "barred")
def sum_torch(x):
    """Calls sum."""
    return x.sum()


@wrong("stable_sum", "barred")
def sum_python_floats(x):
    """Uses tolist."""
    return torch.tensor(math.fsum(x.tolist()), dtype=x.dtype)


@wrong("stable_sum", "shortest")
def sum_no_empty(x):
    """Fails on an empty vector."""
    return sum_first(x) if len(x) else x[0]


@wrong("stable_sum", "wrong_shape")
def sum_one_axis(x):
    """Returns shape (1,)."""
    return sum_first(x)[None]


@wrong("stable_sum", "changed_input")
def sum_in_place(x):
    """Adds into its argument."""
    n = len(x)
    while n > 1:
        h = n // 2
        x[:h] += x[n - h : n]
        n -= h
    return x[0] if n else x.new_zeros(())


@wrong("stable_sum")
def sum_kahan_wrong_sign(x):
    """The compensation has the wrong sign."""
    total, lost = x.new_zeros(()), x.new_zeros(())
    for term in x:
        y = term + lost
        t = total + y
        lost, total = (t - total) - y, t
    return total


@right("move_batch")
def move_first(batch, device, dtype=None):
    if isinstance(batch, Tensor):
        return batch.to(device, dtype if batch.is_floating_point() else None)
    if isinstance(batch, dict):
        return type(batch)((k, move_first(v, device, dtype)) for k, v in batch.items())
    if isinstance(batch, (list, tuple)):
        items = [move_first(v, device, dtype) for v in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return batch


@right("move_batch")
def move_match(batch, device, dtype=None):
    match batch:
        case Tensor() if dtype and batch.dtype.is_floating_point:
            return batch.to(dtype).to(device)
        case Tensor():
            return batch.to(device)
        case dict() | list():
            out = copy.copy(batch)
            for k in batch if isinstance(batch, dict) else range(len(batch)):
                out[k] = move_match(batch[k], device, dtype)
            return out
        case tuple():
            return getattr(batch, "_make", tuple)(move_match(v, device, dtype) for v in batch)
    return batch


def mv(b, device, dtype, bug):
    def go(v):
        return mv(v, device, None if bug == "nested" else dtype, bug)

    if isinstance(b, Tensor):
        cast = {"all": True, "f32": b.dtype == torch.float32}.get(bug, b.is_floating_point())
        if bug == "stay" and cast and dtype:
            return b.to(dtype)
        return b.to(device, dtype if cast else None, copy=bug == "copy")
    if isinstance(b, dict):
        if bug == "mutate":
            b.update({k: go(v) for k, v in b.items()})
            return b
        return (dict if bug == "dict" else type(b))((k, go(v)) for k, v in b.items())
    if isinstance(b, (list, tuple)):
        items = [go(v) for v in b]
        if bug == "list":
            return items
        return type(b)(*items) if hasattr(b, "_fields") and bug != "named" else type(b)(items)
    return None if bug == "none" else b


@wrong("move_batch", "container_changed")
def move_plain_dict(batch, device, dtype=None):
    """An OrderedDict comes back as a plain dict."""
    return mv(batch, device, dtype, "dict")


@wrong("move_batch", "casts_integers")
def move_casts_all(batch, device, dtype=None):
    """Casts integers too."""
    return mv(batch, device, dtype, "all")


@wrong("move_batch", "float_not_cast")
def move_only_float32(batch, device, dtype=None):
    """Casts only float32."""
    return mv(batch, device, dtype, "f32")


@wrong("move_batch", "float_not_cast")
def move_forgets_dtype(batch, device, dtype=None):
    """Does not pass dtype down."""
    return mv(batch, device, dtype, "nested")


@wrong("move_batch", "not_moved")
def move_cast_stays(batch, device, dtype=None):
    """A tensor that is cast is not moved."""
    return mv(batch, device, dtype, "stay")


@wrong("move_batch", "needless_copy")
def move_copies(batch, device, dtype=None):
    """Always copies."""
    return mv(batch, device, dtype, "copy")


@wrong("move_batch", "changed_input")
def move_mutates(batch, device, dtype=None):
    """Writes into the dict."""
    return mv(batch, device, dtype, "mutate")


@wrong("move_batch", "container_changed")
def move_lists(batch, device, dtype=None):
    """Tuples become lists."""
    return mv(batch, device, dtype, "list")


@wrong("move_batch", "named_tuple")
def move_named_from_list(batch, device, dtype=None):
    """Builds a named tuple from one list."""
    return mv(batch, device, dtype, "named")


@wrong("move_batch", "no_return")
def move_no_fallback(batch, device, dtype=None):
    """Other things become None."""
    return mv(batch, device, dtype, "none")


@wrong("move_batch", "float_not_cast")
def tuples_lose_the_dtype(batch, device, dtype=None):
    if isinstance(batch, Tensor):
        return batch.to(device, dtype if batch.is_floating_point() else None)
    if isinstance(batch, dict):
        return type(batch)((key, tuples_lose_the_dtype(item, device, dtype)) for key, item in batch.items())
    if hasattr(batch, "_fields"):
        return type(batch)(*(tuples_lose_the_dtype(item, device, dtype) for item in batch))
    if isinstance(batch, tuple):
        return tuple(tuples_lose_the_dtype(item, device) for item in batch)
    if isinstance(batch, list):
        return [tuples_lose_the_dtype(item, device, dtype) for item in batch]
    return batch


@wrong("decode_float", "extremes")
def power_before_the_special_cases(bits, exponent_bits):
    exponent, digits = int(bits[1 : 1 + exponent_bits], 2), bits[1 + exponent_bits :]
    fraction = int(digits, 2) / 2 ** len(digits)
    scale = (-1) ** int(bits[0]) * 2.0 ** (max(exponent, 1) - 2 ** (exponent_bits - 1) + 1)
    if exponent == 2**exponent_bits - 1:
        return math.nan if fraction else scale * math.inf
    return scale * ((exponent > 0) + fraction)


@wrong("stable_sum", "rounding_builds_up")
def running_totals_of_blocks(x):
    while len(x) > 1:
        rows = F.pad(x, (0, -len(x) % 16)).view(-1, 16)
        x = rows[:, 0]
        for column in range(1, 16):
            x = x + rows[:, column]
    return x[0] if len(x) else x.new_zeros(())


def _mapped(batch, move, sequences=(list, tuple)):
    if isinstance(batch, Tensor):
        return move(batch)
    if isinstance(batch, dict):
        return type(batch)((key, _mapped(value, move, sequences)) for key, value in batch.items())
    if isinstance(batch, sequences):
        items = [_mapped(item, move, sequences) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return batch


@wrong("move_batch", "not_moved")
def right_dtype_stays_behind(batch, device, dtype=None):
    def move(t):
        if dtype and t.is_floating_point():
            return t if t.dtype == dtype else t.to(device, dtype)
        return t.to(device)

    return _mapped(batch, move)


@wrong("move_batch", "casts_integers")
def lists_the_integers(batch, device, dtype=None):
    kept = (torch.int64, torch.uint8, torch.bool)
    return _mapped(batch, lambda t: t.to(device, None if t.dtype in kept else dtype))


@wrong("move_batch", "needless_copy")
def makes_contiguous(batch, device, dtype=None):
    return _mapped(batch, lambda t: t.to(device, dtype if t.is_floating_point() else None).contiguous())


@wrong("move_batch", "not_moved")
def named_tuples_of_tensors(batch, device, dtype=None):
    def move(t):
        return t.to(device, dtype if t.is_floating_point() else None)

    if hasattr(batch, "_fields"):
        return batch._make(move(item) if isinstance(item, Tensor) else item for item in batch)
    return _mapped(batch, move)
