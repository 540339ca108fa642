"""Where each tensor is. All the data lies in the CPU's memory, and a table says what to pretend."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage

from helpers.execution.tracebacks import PACKAGE, is_learners, quote_line

Author = Literal["user", "course", "torch", "library"]
TORCH = str(Path(torch.__file__).parent)
RELAYS = {"__torch_function__", "__torch_dispatch__", "handle_torch_function", "_fn", "inner"}
"""Functions that pass a call on: modes, and the wrappers that keep Dynamo out of them."""
RELAYING_FILES = tuple(str(Path(TORCH, name)) for name in ("_tensor.py", "_ops.py"))
_adopted: dict[int, CodeType] = {}


@dataclass(frozen=True, eq=False)
class Place:
    name: Literal["device", "host", "either"]
    origin: str = ""
    """For the host: the user's line that put the data there."""


DEVICE, HOST = Place("device"), Place("host")
EITHER = Place("either")
"""For what PyTorch makes out of the simulation's sight. It mixes with anything, so that no error is false."""


class Placements:
    """By storage, so that views, `.data` and `detach()` follow their base."""

    def __init__(self, default: Place) -> None:
        self._default = default
        self._places: WeakKeyDictionary[UntypedStorage, Place] = WeakKeyDictionary()

    def of(self, tensor: Tensor) -> Place:
        return self.of_storage(storage_of(tensor))

    def of_storage(self, storage: UntypedStorage | None) -> Place:
        return EITHER if storage is None else self._places.get(storage, self._default)

    def of_generator(self, generator: torch.Generator) -> Place:
        return getattr(generator, "place", HOST if generator is torch.default_generator else self._default)

    def put(self, tensor: Tensor, place: Place) -> None:
        self.put_storage(storage_of(tensor), place)

    def put_storage(self, storage: UntypedStorage | None, place: Place) -> None:
        if storage is not None:
            self._places[storage] = place


def storage_of(tensor: Tensor) -> UntypedStorage | None:
    """None for a tensor with no data of its own in the CPU's memory: meta, sparse, batched or a DTensor."""
    with torch._C.DisableTorchFunction():
        return storage_inside_a_mode(tensor)


def storage_inside_a_mode(tensor: Tensor) -> UntypedStorage | None:
    """The same, and faster, where function modes are off already."""
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return None
    return tensor.untyped_storage() if tensor.is_cpu and torch._C._has_storage(tensor) else None


def tensors_in(values: Any) -> list[Tensor]:
    """Among these values, and in the lists and tuples among them."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[0], (int, float)):
            found += tensors_in(value)
    return found


def count_as_users(function: object) -> None:
    """For a repair's starter, which lies among the course's files and stands for a learner's code."""
    if isinstance(function, FunctionType):
        _adopted[id(function.__code__)] = function.__code__


def author_of(frame: FrameType) -> Author:
    return "user" if id(frame.f_code) in _adopted else _author_of_file(frame.f_code.co_filename)


@cache
def _author_of_file(filename: str) -> Author:
    if filename.startswith(("<eval_with_key>", TORCH)):  # The first is code that FX generates.
        return "torch"
    if is_learners(filename):
        return "user"
    return "course" if filename.startswith((str(PACKAGE), str(PACKAGE.resolve()))) else "library"


def caller() -> FrameType:
    """The frame that made the PyTorch call which is being handled."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name not in RELAYS:
        frame = frame.f_back
    while frame.f_back and (
        frame.f_code.co_filename.startswith(RELAYING_FILES)
        or (frame.f_code.co_name in RELAYS and author_of(frame) != "user")
    ):
        frame = frame.f_back
    return frame


def nearest(frame: FrameType, *authors: Author) -> FrameType:
    """This frame or the first of its callers that one of these wrote, or else the outermost."""
    while frame.f_back and (
        author_of(frame) not in authors
        or frame.f_code.co_name in ("__torch_function__", "__torch_dispatch__")
    ):
        frame = frame.f_back
    return frame


def is_on_the_users_behalf() -> bool:
    """Whether the operator that is being handled was asked for by the user's code, and not the course's."""
    frame = nearest(caller(), "user", "course")
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = nearest(frame.f_back, "user", "course")
    return author_of(frame) == "user"


def users_line() -> str:
    frame = nearest(sys._getframe(1), "user")
    return quote_line(frame, frame.f_lineno).replace(", in <module>", "")
