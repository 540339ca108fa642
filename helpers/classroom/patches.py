"""Notice, and undo, a submission's changes to PyTorch, to `helpers`, and to what they stand on."""

import builtins
import inspect
import operator
import os
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from helpers.execution.tracebacks import is_learners
from helpers.grading import Exercise
from helpers.grading.values.comparison import first_difference

FOUNDATIONS = {"builtins", "sys", "math", "numbers", "operator", "dataclasses", "json", "numpy", "random"}
PRIVATE_PARTS_OF_TORCH = {"torch._C", "torch._tensor", "torch.utils._pytree", "torch.utils._python_dispatch"}
UNUSED_BY_CHECKS = (
    "torch.ao",
    "torch.fx",
    "torch.jit",
    "torch.onnx",
    "torch.distributed.",
    "torch.distributions",
)
FREE_TO_CHANGE = {"builtins.print", "builtins.input", "builtins._", "sys.excepthook", "sys.displayhook"}
_ABSENT: Any = object()


class Originals:
    """The attributes of those modules and of their classes, as they are before any submitted code runs."""

    def __init__(self, exercises: Iterable[Exercise]) -> None:
        modules = {name: module for name, module in list(sys.modules.items()) if _matters(name)}
        owners: dict[str, Any] = {"torch.Tensor": torch.Tensor, **modules}
        for name, module in modules.items():
            classes = (value for value in vars(module).values() if issubclass(type(value), type))
            owners |= {f"{name}.{c.__name__}": c for c in classes if c.__module__ == name != "builtins"}
        self._attributes = [(name, owner, dict(vars(owner))) for name, owner in owners.items()]
        self._exercises = [(exercise, _settings(exercise)) for exercise in exercises]
        engine = [
            (f"{name}.{key}", value)
            for name, module in modules.items()
            for key, value in vars(module).items()
            if name.startswith("helpers.")
        ]
        self._tables = [
            (n, v, v.copy()) for n, v in engine if type(v) is dict and n.rpartition(".")[2].isupper()
        ]
        self._code = [
            (name, value, value.__code__) for name, value in engine if isinstance(value, FunctionType)
        ]

    def restore(self) -> list[str]:
        """Returns the names of what had been changed."""
        changed = [*self._restore_attributes(), *self._restore_contents()]
        if first_difference(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 3.0])) is None:
            changed.append("the comparison of tensors")
        return changed

    def _restore_attributes(self) -> Iterator[str]:
        for owner_name, owner, saved in self._attributes:
            now = vars(owner)
            if len(now) == len(saved) and _identical(now.values(), saved.values()):
                continue
            for key in saved.keys() | now.keys():
                old, new = saved.get(key, _ABSENT), now.get(key, _ABSENT)
                if old is not new and _is_a_patch(f"{owner_name}.{key}", _shadowed(owner, key, old), new):
                    delattr(owner, key) if old is _ABSENT else setattr(owner, key, old)
                    yield f"{owner_name}.{key}"

    def _restore_contents(self) -> Iterator[str]:
        for name, table, saved in self._tables:
            if len(table) != len(saved) or not _identical(table.values(), saved.values()):
                table.clear()
                table.update(saved)
                yield name
        for name, function, code in self._code:
            if function.__code__ is not code:
                function.__code__ = code
                yield name
        for exercise, saved in self._exercises:
            if _settings(exercise) != saved:
                vars(exercise).update(
                    {key: list(v) if isinstance(v, list) else v for key, v in saved.items()}
                )
                yield f"the check of {exercise.name}"


def _matters(module: str) -> bool:
    if module in FOUNDATIONS | PRIVATE_PARTS_OF_TORCH or module.partition(".")[0] == "helpers":
        return True
    is_public = (
        module.partition(".")[0] == "torch" and "._" not in module and not module.startswith(UNUSED_BY_CHECKS)
    )
    return is_public and type(sys.modules[module]) is ModuleType


def _identical(
    these: Iterable[object], those: Iterable[object], every: Any = all, same: Any = operator.is_
) -> bool:
    """The defaults are bound now, before a submission can replace them."""
    return bool(every(map(same, these, those)))


def _settings(exercise: Exercise) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, list) else value for key, value in vars(exercise).items()}


def _shadowed(owner: Any, key: str, old: object) -> object:
    """A new attribute matters if it hides an inherited one, or a built-in."""
    if old is not _ABSENT:
        return old
    places = map(vars, owner.__mro__[1:]) if isinstance(owner, type) else [vars(builtins)]
    return next((place[key] for place in places if key in place), _ABSENT)


def _is_a_patch(name: str, old: Any, new: Any) -> bool:
    """Libraries keep state in their modules, and wrap their own functions as they load."""
    is_constant = name.startswith("helpers.") and name.rpartition(".")[2].isupper() and old is not _ABSENT
    if name in FREE_TO_CHANGE or not (is_constant or callable(old) or inspect.isdatadescriptor(old)):
        return isinstance(old, ModuleType) and not isinstance(new, ModuleType)
    if not isinstance(new, FunctionType) or is_learners(os.path.realpath(new.__code__.co_filename)):
        return not (isinstance(new, type) and isinstance(old, type) and new.__module__ == old.__module__)
    return "mock" in new.__code__.co_filename or (
        new.__name__ != getattr(old, "__name__", "") and not new.__closure__
    )
