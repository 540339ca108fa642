"""Copies of what a case observed, which can be compared later, and in another process."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from numbers import Real
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

COMPARED_WHOLE = (
    str | bytes | frozenset | range | slice | Decimal | PurePath | torch.dtype | torch.device | None
)


@dataclasses.dataclass(frozen=True, repr=False)
class Opaque:
    """Stands for an object that cannot be compared, such as a module."""

    type_name: str

    def __repr__(self) -> str:
        return f"<{self.type_name}>"


def snapshot(value: Any) -> Any:
    if isinstance(value, Tensor) and value.is_meta:
        return Opaque("tensor with no data")
    if isinstance(value, Tensor):
        copied = (value.dequantize() if value.is_quantized else value).detach().clone()
        copied = copied if copied.layout == torch.strided else copied.to_dense()
        return torch.view_as_real(copied.resolve_conj()) if copied.is_complex() else copied
    if isinstance(value, np.ndarray):
        is_numeric = value.dtype.kind in "biufc" and not isinstance(value, np.ma.MaskedArray)
        native = value.astype(value.dtype.newbyteorder("="), order="C")
        return snapshot(torch.from_numpy(np.asarray(native)) if is_numeric else value.tolist())
    if isinstance(value, np.generic):
        return snapshot(value.item())
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return (tuple if isinstance(value, tuple) else list)(map(snapshot, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Opaque):
        return {field.name: snapshot(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, complex):
        return value.real, value.imag
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, set):
        return frozenset(map(snapshot, value)) if all(map(_is_plain, value)) else Opaque("set of objects")
    return value if isinstance(value, Real | COMPARED_WHOLE | Opaque) else Opaque(type(value).__name__)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def _is_plain(value: Any) -> bool:
    return all(isinstance(leaf, Real | COMPARED_WHOLE) for leaf in leaves(value))
