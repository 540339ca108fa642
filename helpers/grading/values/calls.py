"""The record of one call of an answer, from which the feedback shows its input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from helpers.grading.values.formatting import as_code, as_literal

LARGE = 100


@dataclass(frozen=True)
class Argument:
    name: str
    """As the exercise's signature has it."""
    keyword: bool
    shown: str
    is_object: bool
    """A model, an optimizer or a function, and not data."""
    is_callable: bool
    literal: str | None = None
    """Code that rebuilds it exactly, if it is small."""
    traits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[Argument, ...] = ()

    def __str__(self) -> str:
        shown = (f"{a.name}={a.shown}" if a.keyword else a.shown for a in self.arguments)
        return f"{self.name}({', '.join(shown)})"

    def as_cell(self, *, is_class: bool) -> list[str]:
        """A heading and lines to paste. For a class, the call is only that of its constructor."""
        lines = [f"  {a.name} = {a.literal}" for a in self.arguments if a.literal]
        if lines and len(lines) == len(self.arguments) and not is_class:
            names = (f"{a.name}={a.name}" if a.keyword else a.name for a in self.arguments)
            return ["To try this input in a cell:", *lines, f"  {self.name}({', '.join(names)})"]
        holds_the_data = any("[" in line for line in lines) and all(
            a.literal or a.is_object for a in self.arguments
        )
        return (
            [f"The data that `{self.name}` was given, to paste into a cell:", *lines]
            if holds_the_data
            else []
        )


def record_call(
    name: str, parameters: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any], in_full: bool
) -> Call:
    def record(parameter: str, keyword: bool, value: Any) -> Argument:
        is_object = callable(value) or isinstance(value, torch.optim.Optimizer | torch.utils.data.DataLoader)
        if not in_full:
            return Argument(parameter, keyword, as_code(value), is_object, callable(value))
        # The case may be counting operators, and these are not the answer's.
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            literal, traits = as_literal(value), tuple(_traits(value))
        return Argument(parameter, keyword, as_code(value), is_object, callable(value), literal, traits)

    names = [*parameters, *(f"argument_{n + 1}" for n in range(len(parameters), len(args)))]
    given = [record(parameter, False, value) for parameter, value in zip(names, args, strict=False)]
    return Call(name, (*given, *(record(key, True, value) for key, value in kwargs.items())))


def _traits(value: Any) -> Iterator[str]:
    """What could set this argument apart from those of other cases."""
    yield "is given"
    if isinstance(value, bool | None | torch.dtype):
        yield f"is {value}"
    elif isinstance(value, Real):
        yield "is negative" if value < 0 else f"is {value:g}" if value in (0, 1) else "is another number"
    elif isinstance(value, list | tuple | dict):
        yield f"is a {type(value).__name__}"
        yield from ["is empty", "has a single item"][len(value) : len(value) + 1]
        yield from (f"holds a {n}" for n in (0, 1) if any(type(i) is int and i == n for i in value))
    elif isinstance(value, Iterator):
        yield "is an iterator, which can be read only once"
    elif type(value) is Tensor and value.layout == torch.strided:
        yield from _tensor_traits(value.detach())


def _tensor_traits(x: Tensor) -> Iterator[str]:
    yield f"has dtype {x.dtype}"
    yield f"has {x.ndim} dimension{'s' * (x.ndim != 1)}"
    traits = {
        "is empty": not x.numel(),
        "has a dimension of size 1": 1 in x.shape,
        "has dimensions of different sizes": len(set(x.shape)) > 1,
        "has more than one row": x.ndim > 1 and len(x) > 1,
        "is not contiguous": not x.is_contiguous(),
    }
    if x.is_cpu and not x.is_complex() and not x.is_quantized:
        values = x.double()
        traits |= {
            "holds an infinity": bool(values.isinf().any()),
            "holds NaN": bool(values.isnan().any()),
            "holds an exact zero": x.is_floating_point() and bool((values == 0).any()),
            "holds negative values": bool((values < 0).any()),
            "holds equal values": len(values.unique()) < values.numel(),
            f"holds values beyond ±{LARGE}": bool((values.nan_to_num(0, 0, 0).abs() > LARGE).any()),
        }
    yield from (trait for trait, holds in traits.items() if holds)
