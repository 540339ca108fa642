import math

import numpy as np
import torch

from tests.answers import right, wrong


@right("warmup_cosine")
def squared_cosine(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if warmup_steps and step <= warmup_steps:
        return np.interp(step, [0, warmup_steps], [0, max_lr])
    angle = np.interp(step, [warmup_steps, total_steps], [0, math.pi / 2])
    return max_lr - (max_lr - min_lr) * math.sin(angle) ** 2


@wrong("warmup_cosine", "no_warm_up")
def divides_by_no_warm_up(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step <= warmup_steps:
        return max_lr * step / warmup_steps
    return squared_cosine(step, total_steps, warmup_steps, max_lr, min_lr)


@right("warmup_cosine")
def rate_first(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step < warmup_steps:
        return max_lr * step / warmup_steps
    done = min(1, (step - warmup_steps) / (total_steps - warmup_steps))
    return min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * done)) / 2


@right("warmup_cosine")
def rate_tensors(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    up = torch.linspace(0, max_lr, warmup_steps + 1)[:-1]
    down = torch.linspace(0, math.pi / 2, total_steps - warmup_steps + 1).cos() ** 2
    return torch.cat([up, min_lr + (max_lr - min_lr) * down])[min(step, total_steps)].item()


def rate(step, total, warm, high, low, done=None, shape=lambda d: (1 + math.cos(math.pi * d)) / 2):
    if step < warm:
        return high * step / warm
    return low + (high - low) * shape(min(1, (step - warm) / (total - warm)) if done is None else done)


@wrong("warmup_cosine", "rises_again")
def rate_rises_again(step, total, warm, high, low=0.0):
    """Not held after the end."""
    return rate(step, total, warm, high, low, (step - warm) / (total - warm))


@wrong("warmup_cosine", "span_too_long")
def rate_over_total(step, total, warm, high, low=0.0):
    """Divides by total, not total - warmup."""
    return low if step > total else rate(step, total, warm, high, low, (step - warm) / total)


@wrong("warmup_cosine", "quarter_cosine")
def rate_quarter(step, total, warm, high, low=0.0):
    """A quarter period."""
    return rate(step, total, warm, high, low, shape=lambda d: math.cos(math.pi * d / 2))


@wrong("warmup_cosine", "no_pi")
def rate_no_pi(step, total, warm, high, low=0.0):
    """Forgets pi."""
    return rate(step, total, warm, high, low, shape=lambda d: (1 + math.cos(d)) / 2)


@wrong("warmup_cosine", "no_warm_up")
def rate_less_equal(step, total, warm, high, low=0.0):
    """<= divides by zero with no warm-up."""
    return high * step / warm if step <= warm else rate(step, total, warm, high, low)


@wrong("warmup_cosine", "floor_clamped")
def rate_floor(step, total, warm, high, low=0.0):
    """Cosine to 0, with min_lr as a floor."""
    value = rate(step, total, warm, high, 0.0)
    return value if step < warm else max(value, low)


@wrong("warmup_cosine", "starts_a_step_early")
def one_more_on_both_sides(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step < warmup_steps:
        return max_lr * (1 + step) / (1 + warmup_steps)
    done = (step - warmup_steps) / (total_steps - warmup_steps)
    return min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * done)) / 2
