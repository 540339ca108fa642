import math

import torch

from tests.answers import right, wrong


@wrong("AffineQuantizer", "cpu_only")
class ByLookup:
    def __init__(self, low, high, bits):
        low, high = min(0, low), max(0, high)
        self.scale = torch.tensor((high - low) / (2**bits - 1) if high > low else 1.0)
        self.zero_point = torch.round(-low / self.scale).long()
        self.levels = self.scale * (torch.arange(2**bits) - self.zero_point)

    def quantize(self, x):
        return (x[..., None] - self.levels).abs().argmin(-1).byte()

    def dequantize(self, codes):
        return self.levels[codes.long()]


@right("AffineQuantizer")
class PlainQuantizer:
    def __init__(self, low, high, bits):
        low, high = (min(low, 0.0), max(high, 0.0))
        self.top = 2**bits - 1
        self.scale = (high - low) / self.top or 1.0
        self.zero_point = round(-low / self.scale)

    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).clamp(0, self.top).to(torch.uint8)

    def dequantize(self, c):
        return self.scale * (c.float() - self.zero_point)


@wrong("AffineQuantizer", "cpu_only")
class TableQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        super().__init__(low, high, bits)
        self.levels = (torch.arange(self.top + 1).double() - self.zero_point) * self.scale

    def quantize(self, x):
        return torch.bucketize(x.double().contiguous(), (self.levels[1:] + self.levels[:-1]) / 2).byte()

    def dequantize(self, c):
        return self.levels[c.long()].float()


@wrong("AffineQuantizer", "wraps_on_the_way_back")
class WrapQuantizer(PlainQuantizer):
    def dequantize(self, c):
        return self.scale * (c - self.zero_point).float()


@wrong("AffineQuantizer", "not_clamped")
class CastfirstQuantizer(PlainQuantizer):
    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).to(torch.uint8).clamp(0, self.top)


@wrong("AffineQuantizer", "truncates")
class TruncQuantizer(PlainQuantizer):
    def quantize(self, x):
        return (x / self.scale + self.zero_point).clamp(0, self.top).to(torch.uint8)


@wrong("AffineQuantizer", "zero_left_out")
class NowidenQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        self.top = 2**bits - 1
        self.scale = (high - low) / self.top or 1.0
        self.zero_point = round(-low / self.scale)


@wrong("AffineQuantizer", "zero_point_truncated")
class IntzeroQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        super().__init__(low, high, bits)
        self.zero_point = int(-min(low, 0) / self.scale)


@wrong("AffineQuantizer", "barred")
class BuiltinQuantizer(PlainQuantizer):
    def quantize(self, x):
        return (
            (
                torch.fake_quantize_per_tensor_affine(x, self.scale, self.zero_point, 0, self.top)
                / self.scale
                + self.zero_point
            )
            .round()
            .byte()
        )


@wrong("AffineQuantizer", "zero_left_out")
class WidthBeforeWidening:
    def __init__(self, low, high, bits):
        self.top = 2**bits - 1
        self.scale = 1.0 if low == high else (max(high, 0) - min(low, 0)) / self.top
        self.zero_point = round(-min(low, 0) / self.scale)

    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).clamp(0, self.top).byte()

    def dequantize(self, codes):
        return (codes.float() - self.zero_point) * self.scale


@wrong("AffineQuantizer", "zero_point_rounds_down")
class ZeroPointRoundedUp:
    def __init__(self, low, high, bits):
        low, high, self.top = min(low, 0), max(high, 0), 2**bits - 1
        self.scale = (high - low) / self.top or 1
        self.zero_point = -math.floor(low / self.scale)

    def quantize(self, x):
        return (x / self.scale + self.zero_point).round().clamp(0, self.top).byte()

    def dequantize(self, codes):
        return (codes.float() - self.zero_point) * self.scale
