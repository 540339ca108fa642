import math

import torch
import torch.nn.functional as F

from tests.answers import right, wrong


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


@wrong("stable_sum", "rounding_builds_up")
def running_totals_of_blocks(x):
    while len(x) > 1:
        rows = F.pad(x, (0, -len(x) % 16)).view(-1, 16)
        x = rows[:, 0]
        for column in range(1, 16):
            x = x + rows[:, column]
    return x[0] if len(x) else x.new_zeros(())
