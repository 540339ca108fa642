"""The real device that a lesson trains or times on."""

import os
from functools import cache

import torch
import torch.nn.functional as F

from helpers.device.name import is_cpu, is_practice
from helpers.device.simulation import practice_device

SETTING = "COURSE_DEVICE"


def choose_device() -> torch.device:
    """The accelerator if there is one that works, or else the CPU. COURSE_DEVICE overrides the choice."""
    if name := os.environ.get(SETTING):
        return _named(name)
    found = torch.accelerator.current_accelerator(check_available=True)
    return found if found and agrees_with_cpu(found) else torch.device("cpu")


def synchronize(device: torch.device | str) -> None:
    """Wait until an accelerator has finished its work. A CPU and the practice device have no queue."""
    if not (is_practice(device) or is_cpu(device)):
        torch.accelerator.synchronize(device)


def _named(name: str) -> torch.device:
    if is_practice(name):
        return practice_device()
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{SETTING}={name} names no device that works here: {reason}") from None
    return torch.device(name)


@cache
def agrees_with_cpu(device: torch.device) -> bool:
    """Whether a small training step runs there, and gives the CPU's weights."""
    try:
        there = _weights_after_a_step(device)
    except (RuntimeError, AssertionError):  # The second is what a build without CUDA raises.
        return False
    here = _weights_after_a_step(torch.device("cpu"))
    return all(torch.allclose(a, b, atol=5e-3) for a, b in zip(here, there, strict=True))


@torch.enable_grad()
def _weights_after_a_step(device: torch.device) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    shapes = (4, 1, 6, 6), (2, 1, 3, 3), (3, 32)
    images, *weights = (torch.randn(shape, generator=generator).to(device) / 2 for shape in shapes)
    kernel, head = (weight.requires_grad_() for weight in weights)
    logits = F.linear(F.conv2d(images, kernel).tanh().flatten(1), head)
    gradients = torch.autograd.grad(F.cross_entropy(logits, torch.arange(4, device=device) % 3), weights)
    return [(weight - gradient).detach().cpu() for weight, gradient in zip(weights, gradients, strict=True)]
