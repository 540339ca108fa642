import math
from functools import partial

import torch
from torch import nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from tests.answers import right, wrong


@right("clip_grad_norm")
def clip_grad_norm(parameters, max_norm):
    """It has the name of one of PyTorch's, and stays in tensors."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = get_total_norm(gradients)
    for gradient in gradients:
        gradient *= (max_norm / (norm + 1e-6)).clamp(max=1)
    return norm


def joint_norm(parameters):
    return sum(float(p.grad.square().sum()) for p in parameters if p.grad is not None) ** 0.5


@wrong("clip_grad_norm", "generator")
def reads_twice(parameters, max_norm):
    norm = joint_norm(parameters)
    clip_grad_norm(parameters, max_norm)
    return norm


@wrong("clip_grad_norm", "not_in_place")
def assigns_gradients(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    for p in parameters:
        if p.grad is not None:
            p.grad = p.grad * min(1, max_norm / (norm + 1e-6))
    return norm


@wrong("clip_grad_norm", "all_zero")
def divides_by_zero(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    for p in parameters:
        if p.grad is not None:
            p.grad *= min(1, max_norm / norm)
    return norm


@wrong("clip_grad_norm", "barred")
def scales_with_pytorchs(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    clip_grads_with_norm_(parameters, max_norm, torch.tensor(norm))
    return norm


wrong("clip_grad_norm", "barred")(partial(torch.nn.utils.clip_grad_norm_))


def grads_of(parameters):
    return [p.grad for p in parameters if p.grad is not None]


def norm_of(grads):
    return math.sqrt(sum(g.square().sum().item() for g in grads))


def clip(grads, limit, norm_of=norm_of, factor=lambda limit, norm: min(1, limit / (norm + 1e-6))):
    norm = norm_of(grads)
    for g in grads:
        g *= factor(limit, norm)
    return norm


@right("clip_grad_norm")
def clip_first(parameters, max_norm):
    return clip(grads_of(parameters), max_norm)


@wrong("clip_grad_norm", "cpu_only")
def clip_tensor(parameters, max_norm):
    grads = grads_of(parameters)
    norm = torch.cat([torch.zeros(1)] + [g.flatten() for g in grads]).norm()
    if norm > max_norm:
        torch._foreach_div_(grads, norm / max_norm)
    return norm


@wrong("clip_grad_norm", "generator")
def clip_generator_twice(parameters, max_norm):
    """Uses the generator twice."""
    norm = norm_of(grads_of(parameters))
    return clip(grads_of(parameters), max_norm, lambda gs: norm)


@wrong("clip_grad_norm", "each_alone")
def clip_each(parameters, max_norm):
    """Clips each tensor alone."""
    return math.hypot(*[clip([g], max_norm) for g in grads_of(parameters)])


@wrong("clip_grad_norm", "sum_of_norms")
def clip_sum_norms(parameters, max_norm):
    """Adds the norms."""
    return clip(grads_of(parameters), max_norm, lambda gs: sum(g.norm().item() for g in gs))


@wrong("clip_grad_norm", "always_scales")
def clip_grows(parameters, max_norm):
    """Scales small gradients up."""
    return clip(grads_of(parameters), max_norm, factor=lambda m, n: m / (n + 1e-6))


@wrong("clip_grad_norm", "all_zero")
def clip_zero(parameters, max_norm):
    """Divides by a norm of 0."""
    return clip(grads_of(parameters), max_norm, factor=lambda m, n: min(1, m / n))


@wrong("clip_grad_norm", "not_in_place")
def clip_rebinds(parameters, max_norm):
    """Replaces .grad."""
    parameters = [p for p in parameters if p.grad is not None]
    for p in parameters:
        p.grad = p.grad.clone()
    return clip_first(parameters, max_norm)


@wrong("clip_grad_norm", "not_contiguous")
def clip_view(parameters, max_norm):
    """view(-1) fails on other layouts."""
    return clip([g.view(-1) for g in grads_of(parameters)], max_norm)


@wrong("clip_grad_norm", "barred")
def clip_builtin(parameters, max_norm):
    """Barred."""
    return nn.utils.clip_grad_norm_(parameters, max_norm)


@right("clip_grad_norm")
@torch.inference_mode()
def clips_in_inference_mode(parameters, max_norm):
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = sum((g.double().square().sum() for g in gradients), torch.zeros(())).sqrt()
    for gradient in gradients:
        gradient *= (max_norm / (norm + 1e-6)).clamp(max=1)
    return norm
