"""Wrap the functions for which PyTorch and Python have no hook."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from types import ModuleType
from typing import Any
from unittest import mock

import wrapt

Function = Callable[..., Any]


def wrapping(original: Function, wrapper: Function) -> Function:
    """`wrapper` is called with the original, and then the original's arguments."""

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return wrapped


def wrapped_method(owner: Any, name: str, wrapper: Function) -> AbstractContextManager[Any]:
    return mock.patch.object(owner, name, wrapping(getattr(owner, name), wrapper))


@contextmanager
def when_imported(name: str, action: Callable[[ModuleType], object]) -> Iterator[None]:
    """At once if the module has been imported, and not at all if that comes after the block."""
    is_on = True
    wrapt.register_post_import_hook(lambda module: is_on and action(module), name)
    try:
        yield
    finally:
        is_on = False


class _Unbound:
    """Like a builtin, it does not become a method when a class keeps it, as some keep `os.unlink`."""

    def __init__(self, original: Function, wrapper: Function) -> None:
        self.__wrapped__, self.wrapper, self.is_on = original, wrapper, True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.is_on:
            return self.wrapper(self.__wrapped__, *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        """`shutil` asks whether `os.stat in os.supports_follow_symlinks`."""
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


@contextmanager
def wrapped_everywhere(wrappers: Mapping[Function, Function]) -> Iterator[None]:
    """Also in each module that has imported one of the functions by name. That is slow: give many at once."""
    pairs = [(original, _Unbound(original, wrapper)) for original, wrapper in wrappers.items()]
    _rebind({id(original): wrapped for original, wrapped in pairs})
    try:
        yield
    finally:
        for _, wrapped in pairs:
            wrapped.is_on = False
        _rebind({id(wrapped): original for original, wrapped in pairs})


def _rebind(replacements: Mapping[int, Any]) -> None:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # A lazy module would load on `vars`.
            names.update(
                {name: replacements[id(v)] for name, v in list(names.items()) if id(v) in replacements}
            )
