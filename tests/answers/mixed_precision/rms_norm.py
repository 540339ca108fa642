import torch

from tests.answers import right, wrong


@right("rms_norm")
def rms_promote(x, eps=1e-8):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide / (wide.square().mean(dim=-1, keepdim=True) + eps).sqrt()).to(x.dtype)


@right("rms_norm")
def rms_double_vector_norm(x, eps=1e-8):
    norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float64)
    return (x * torch.rsqrt(norm**2 / x.shape[-1] + eps)).type_as(x)


@wrong("rms_norm", "narrows_float64")
def rms_always_float32(x, eps=1e-8):
    wide = x.float()
    return (wide / (wide.square().mean(dim=-1, keepdim=True) + eps).sqrt()).to(x.dtype)


@wrong("rms_norm", "widens_too_late")
def rms_widens_after_squaring(x, eps=1e-8):
    mean = x.square().double().mean(dim=-1, keepdim=True)
    return (x / (mean + eps).sqrt()).to(x.dtype)


@wrong("rms_norm", "narrows_early")
def rms_narrows_the_root_before_dividing(x, eps=1e-8):
    return x / (x.double().square().mean(dim=-1, keepdim=True) + eps).sqrt().to(x.dtype)


@wrong("rms_norm", "narrows_early")
def rms_narrows_the_reciprocal_root(x, eps=1e-8):
    return x * (x.double().square().mean(dim=-1, keepdim=True) + eps).rsqrt().to(x.dtype)


@wrong("rms_norm", "wrong_dtype")
def rms_never_casts_back(x, eps=1e-8):
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    return x / (x.square().mean(dim=-1, keepdim=True) + eps).sqrt()
