"""The object that stands for the practice device, wherever PyTorch takes a `torch.device`."""

from typing import Any, Self

import torch
from torch.utils._device import DeviceContext


class _Alias(str):
    """Python code sees its label. PyTorch's C++ reads the string itself, "cpu", and so accepts it."""

    label: str

    def __new__(cls) -> Self:
        return super().__new__(cls, "cpu")

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return repr(self.label)

    def __format__(self, spec: str) -> str:
        return format(self.label, spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(other) == self.label

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.label)


class _DeviceType(_Alias):
    label = "practice"


class _Device(_Alias):
    label = "practice:0"
    type = _DeviceType()
    index = 0  # type: ignore[assignment]
    __class__ = torch.device  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "device(type='practice', index=0)"

    def __reduce_ex__(self, protocol: object) -> str:
        return "PRACTICE"

    def __enter__(self) -> Self:
        context = DeviceContext("cpu")
        context.device = PRACTICE
        _entered.append(context)
        context.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        _entered.pop().__exit__(*error)


PRACTICE: Any = _Device()
TYPE_PREFIX = "torch.practice."
_entered: list[DeviceContext] = []


def is_practice(device: object) -> bool:
    return isinstance(device, str) and str(device) in ("practice", "practice:0")


def is_cpu(device: object) -> bool:
    return isinstance(device, str | torch.device) and str(device) in ("cpu", "cpu:0")
