"""The parts of PyTorch that no mode sees: saving and loading, generators, and `synchronize`.

They are replaced in the whole process, and act as before in any thread that is not simulating.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from unittest import mock

import torch
from torch import serialization

from helpers.device.name import PRACTICE, is_cpu, is_practice
from helpers.device.placement import DEVICE, Place


class _Current(threading.local):
    simulation: Any = None


current = _Current()


@contextmanager
def stand_ins() -> Iterator[None]:
    with ExitStack() as restore:
        before = list(serialization._package_registry)
        serialization.register_package(1, _location_tag, _restore_location)
        (entry,) = (entry for entry in serialization._package_registry if not any(entry is e for e in before))
        restore.callback(serialization._package_registry.remove, entry)
        restore.enter_context(mock.patch.object(torch, "Generator", Generator))
        for module in (torch.accelerator, torch.cuda):
            restore.enter_context(mock.patch.object(module, "synchronize", _counted(module.synchronize)))
        yield


def _location_tag(storage: Any) -> str | None:
    simulation = current.simulation
    return str(PRACTICE) if simulation and simulation.places.of_storage(storage) is DEVICE else None


def _restore_location(storage: Any, location: str) -> Any:
    if not (current.simulation and is_practice(location)):
        return None
    current.simulation.places.put_storage(storage, DEVICE)
    return storage


class PlacedGenerator(torch._C.Generator):
    place: Place

    @property
    def device(self) -> Any:  # type: ignore[override]
        return PRACTICE if getattr(self, "place", None) is DEVICE else super().device


class _PlacesGenerators(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)

    def __call__(cls, device: Any = "cpu") -> torch._C.Generator:
        if not current.simulation or not (is_practice(device) or is_cpu(device)):
            return torch._C.Generator(device)
        generator, maker = PlacedGenerator(), sys._getframe(1)
        generator.place = DEVICE if is_practice(device) else current.simulation.place_for_cpu_generator(maker)
        return generator


class Generator(torch._C.Generator, metaclass=_PlacesGenerators):
    pass


def _counted(synchronize: Callable[..., None]) -> Callable[..., None]:
    @wraps(synchronize)
    def counted(device: Any = None) -> None:
        if current.simulation and (device is None or is_practice(device)):
            current.simulation.count()
            if device is not None or not torch.accelerator.is_available():
                return
        synchronize(device)

    return counted
