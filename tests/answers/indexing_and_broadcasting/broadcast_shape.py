from functools import partial
from itertools import zip_longest

import numpy as np
import torch

from tests.answers import right, wrong


@right("broadcast_shape")
def broadcast_by_sets(a, b):
    n = max(len(a), len(b))
    out = []
    for sizes in zip((1,) * (n - len(a)) + a, (1,) * (n - len(b)) + b):
        (size,) = set(sizes) - {1} or {1}
        out.append(size)
    return torch.Size(out)


def _asks(name, ask):
    def answer(a, b):
        try:
            return tuple(ask(a, b))
        except RuntimeError:
            raise ValueError from None

    answer.__name__ = f"broadcast_asks_{name}"
    return answer


for name, ask in {
    "torch": torch.broadcast_shapes,
    "an_alias": partial(torch.functional.broadcast_shapes),
    "tensors": lambda a, b: (torch.zeros(a) + torch.zeros(b)).shape,
    "meta": lambda a, b: (torch.empty(a, device="meta") * torch.empty(b, device="meta")).shape,
    "broadcast_tensors": lambda a, b: torch.broadcast_tensors(torch.ones(a), torch.ones(b))[0].shape,
    "infer_size": lambda a, b: torch._C._infer_size(torch.Size(a), torch.Size(b)),
    "refs": torch._refs._broadcast_shapes,
    "numpy": np.broadcast_shapes,
    "numpy_broadcast": lambda a, b: np.broadcast(np.empty(a), np.empty(b)).shape,
    "arrays": lambda a, b: (np.ones(a) + np.ones(b)).shape,
}.items():
    wrong("broadcast_shape", "barred")(_asks(name, ask))


@wrong("broadcast_shape", "barred")
def broadcast_by_types_alone(a, b):
    return np.broadcast(np.ndarray(a), np.ndarray(b)).shape


@wrong("broadcast_shape", "wrong_exception")
def broadcast_with_assert(a, b):
    try:
        return broadcast_by_sets(a, b)
    except ValueError:
        raise AssertionError from None


def pairs(a, b, fill=1):
    return list(zip_longest(a[::-1], b[::-1], fillvalue=fill))[::-1]


def merge(p, q, error=ValueError):
    if p != q and 1 not in (p, q):
        raise error(f"{p} meets {q}")
    return q if p == 1 else p


@right("broadcast_shape")
def shape_first(a, b):
    return tuple(merge(p, q) for p, q in pairs(a, b))


@right("broadcast_shape")
def shape_recursive(a, b):
    if not a or not b:
        return a or b
    (size,) = {a[-1], b[-1]} - {1} or {1}
    return shape_recursive(a[:-1], b[:-1]) + (size,)


@wrong("broadcast_shape", "takes_larger")
def shape_max(a, b):
    """Takes the max, so 0 against 1 gives 1."""
    shape_first(a, b)
    return tuple(max(p, q) for p, q in pairs(a, b))


@wrong("broadcast_shape", "aligns_left")
def shape_left(a, b):
    """Lines up on the left."""
    return tuple(merge(p, q) for p, q in zip_longest(a, b, fillvalue=1))


@wrong("broadcast_shape", "drops_leading")
def shape_zip(a, b):
    """zip drops the extra axes."""
    return tuple(merge(p, q) for p, q in zip(a[::-1], b[::-1]))[::-1]


@wrong("broadcast_shape", "reversed_result")
def shape_backwards(a, b):
    """Forgets to reverse the result."""
    return shape_first(a, b)[::-1]


@wrong("broadcast_shape", "wrong_type")
def shape_list(a, b):
    """Returns a list."""
    return list(shape_first(a, b))


@wrong("broadcast_shape", "wrong_exception")
def shape_runtime_error(a, b):
    """Raises RuntimeError."""
    return tuple(merge(p, q, RuntimeError) for p, q in pairs(a, b))


@wrong("broadcast_shape", "only_b_stretches")
def shape_only_b_stretches(a, b):
    """Only b may stretch."""
    if any(p != q and q != 1 for p, q in pairs(a, b)):
        raise ValueError
    return shape_first(a, b)


@wrong("broadcast_shape", "barred")
def shape_numpy(a, b):
    """Uses NumPy."""
    return np.broadcast_shapes(a, b)


@wrong("broadcast_shape", "returns_error")
def shape_returns_error(a, b):
    """Returns the ValueError instead of raising it."""
    try:
        return shape_first(a, b)
    except ValueError as error:
        return error
