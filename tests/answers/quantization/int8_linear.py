import torch

from tests.answers import right, wrong


@right("int8_linear")
def corrected_afterwards(x, x_scale, x_zero_point, weight, weight_scales, bias):
    sums = (x.long()[:, None] * weight.long()).sum(-1) - x_zero_point * weight.sum(1)
    return torch.addcmul(bias, sums.float() * x_scale, weight_scales)


@wrong("int8_linear", "float_product")
def dequantized_first(x, x_scale, x_zero_point, weight, weight_scales, bias):
    return ((x.float() - x_zero_point) * x_scale) @ (weight * weight_scales[:, None]).T + bias


@right("int8_linear")
def linear_intmm(x, xs, z, w, ws, b):
    return (torch._int_mm((x.int() - 128).char(), w.T.contiguous()) + (128 - z) * w.sum(1)) * xs * ws + b


@right("int8_linear")
def linear_einsum(x, xs, z, w, ws, b):
    return torch.einsum("bi,oi->bo", x.long() - z, w.long()) * (xs * ws) + b


@wrong("int8_linear", "subtracts_in_uint8")
def linear_wrap(x, xs, z, w, ws, b):
    return (x - z).int() @ w.int().T * xs * ws + b


@wrong("int8_linear", "overflows")
def linear_int16(x, xs, z, w, ws, b):
    return (x.short() - z) @ w.short().T * xs * ws + b


@wrong("int8_linear", "float_product")
def linear_floatsum(x, xs, z, w, ws, b):
    return ((x.int() - z)[:, None] * w.int()).float().sum(-1) * xs * ws + b


@wrong("int8_linear", "float_product")
def linear_doublecast(x, xs, z, w, ws, b):
    return ((x.double() - z) @ w.double().T).int() * xs * ws + b


@wrong("int8_linear", "one_row")
def linear_squeezed(x, x_scale, x_zero_point, weight, weight_scales, bias):
    sums = ((x.int() - x_zero_point)[:, None] @ weight.int().T).squeeze()
    return sums * x_scale * weight_scales + bias
