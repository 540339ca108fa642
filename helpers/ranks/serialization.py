"""Carry a function from a cell to another process, with the source that its tracebacks need."""

import dis
import io
import linecache
import marshal
import pickle
import sys
import types
from typing import Any

import cloudpickle

from helpers.execution.tracebacks import is_learners


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}
        self.copied_modules: list[types.ModuleType] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            # cloudpickle's own way of carrying code drops the file name.
            self.sources[obj.co_filename] = linecache.getlines(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, types.FunctionType | type):
            self._copy_if_learners(sys.modules.get(obj.__module__))
        reduced = super().reducer_override(obj)
        if isinstance(obj, types.FunctionType) and reduced is not NotImplemented:
            # cloudpickle misses the globals that only the body of a nested class reads, as annotations do.
            _, slots = reduced[2]
            names = _read_by_class_bodies(obj.__code__) & obj.__globals__.keys()
            slots["__globals__"].update({name: obj.__globals__[name] for name in names})
        return reduced

    def _copy_if_learners(self, module: types.ModuleType | None) -> None:
        """A rank may be unable to import a module that was loaded from a path, so send its code."""
        filename = getattr(module, "__file__", None)
        if module is None or not filename or not is_learners(filename) or not filename.endswith(".py"):
            return
        if not module.__package__ and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.copied_modules.append(module)


def _read_by_class_bodies(code: types.CodeType) -> set[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    names = {
        step.argval for inner in nested for step in dis.get_instructions(inner) if step.opname == "LOAD_NAME"
    }
    return {name for name in names if not name.startswith("__")}.union(*map(_read_by_class_bodies, nested))


def pack(value: object) -> bytes:
    buffer = io.BytesIO()
    packer = _Packer(buffer)
    try:
        packer.dump(value)
    finally:
        for module in packer.copied_modules:
            cloudpickle.unregister_pickle_by_value(module)
    return pickle.dumps((packer.sources, buffer.getvalue()))


def unpack(pickled: bytes) -> Any:
    sources, payload = pickle.loads(pickled)
    for filename, lines in sources.items():
        linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)
    return pickle.loads(payload)
