import math
from fractions import Fraction

import torch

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


@wrong("decode_float", "extremes")
def power_before_the_special_cases(bits, exponent_bits):
    exponent, digits = int(bits[1 : 1 + exponent_bits], 2), bits[1 + exponent_bits :]
    fraction = int(digits, 2) / 2 ** len(digits)
    scale = (-1) ** int(bits[0]) * 2.0 ** (max(exponent, 1) - 2 ** (exponent_bits - 1) + 1)
    if exponent == 2**exponent_bits - 1:
        return math.nan if fraction else scale * math.inf
    return scale * ((exponent > 0) + fraction)
