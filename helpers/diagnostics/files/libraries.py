"""The functions that hand a file's name to C, C++ or Rust, where Python's `open` never sees it."""

import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Literal
from urllib.request import url2pathname

from helpers.diagnostics.files.overlay import Overlay, own_work
from helpers.diagnostics.patching import Function, when_imported, wrapped_everywhere, wrapped_method


@dataclass(frozen=True)
class FileArgument:
    function: str
    position: int
    keyword: str
    use: Literal["read", "write", "update", "by mode"] = "write"
    """With "by mode", the next argument is a `mode` like that of `open`."""


SQLITE_URI = re.compile(r"file:(//(localhost)?(?=/))?(?P<path>[^:?][^?]*)(?P<options>.*)")
POLARS_KINDS = ("csv", "ipc", "ndjson", "parquet")
LIBRARIES = {
    "cv2": [
        FileArgument("imread", 0, "filename", "read"),
        FileArgument("imwrite", 0, "filename"),
        FileArgument("VideoWriter", 0, "filename"),
    ],
    "h5py": [FileArgument("File.__init__", 1, "name", "by mode")],
    "onnxruntime": [FileArgument("InferenceSession.__init__", 1, "path_or_bytes", "read")],
    "pandas": [
        FileArgument("DataFrame.to_parquet", 1, "path"),
        FileArgument("read_parquet", 0, "path", "read"),
    ],
    "polars": [
        *(FileArgument(f"DataFrame.write_{kind}", 1, "file") for kind in (*POLARS_KINDS, "json")),
        *(FileArgument(f"LazyFrame.sink_{kind}", 1, "path") for kind in POLARS_KINDS),
        *(FileArgument(f"read_{kind}", 0, "source", "read") for kind in (*POLARS_KINDS, "json")),
    ],
    "pyarrow.csv": [FileArgument("write_csv", 1, "output_file")],
    "pyarrow.dataset": [FileArgument("write_dataset", 1, "base_dir")],
    "pyarrow.feather": [FileArgument("write_feather", 1, "dest")],
    "pyarrow.ipc": [
        FileArgument(f"RecordBatch{kind}Writer.__init__", 1, "sink") for kind in ("File", "Stream")
    ],
    "pyarrow.parquet": [
        FileArgument("ParquetWriter.__init__", 1, "where"),
        FileArgument("read_table", 0, "source", "read"),
    ],
    "safetensors": [
        FileArgument("safe_open", 0, "filename", "read"),
        FileArgument("serialize_file", 1, "filename"),
    ],
    "soundfile": [FileArgument("SoundFile.__init__", 1, "file", "by mode")],
    "sqlite3": [FileArgument("connect", 0, "database", "update")],
    "tables": [FileArgument("open_file", 0, "filename", "by mode")],
    "tokenizers": [FileArgument("Tokenizer.save", 1, "path")],
    "torch": [
        FileArgument("load", 0, "f", "read"),
        FileArgument("jit.load", 0, "f", "read"),
        FileArgument("export.load", 0, "f", "read"),
        FileArgument("distributed.FileStore.__init__", 1, "file_name", "update"),
        FileArgument("_C.PyTorchFileWriter.__init__", 1, "name"),
        FileArgument("_C.ScriptModule.save", 1, "filename"),
        FileArgument("_C.ScriptModule._save_for_mobile", 1, "filename"),
        FileArgument("_C.ScriptFunction.save", 1, "filename"),
        FileArgument("profiler.profile.export_chrome_trace", 1, "path"),
        FileArgument("autograd.profiler.profile.export_chrome_trace", 1, "path"),
    ],
    "torchvision": [FileArgument("io.write_file", 0, "filename")],
}


def redirect_libraries(overlay: Overlay, undo: ExitStack) -> dict[Function, Function]:
    """Returns what is left for `wrapped_everywhere`: the functions of the libraries that are loaded now."""

    def wrap_later(name: str, module: ModuleType) -> None:
        undo.enter_context(wrapped_everywhere(_wrap_methods(module, LIBRARIES[name], overlay, undo)))

    functions: dict[Function, Function] = {}
    for name, arguments in LIBRARIES.items():
        if module := sys.modules.get(name):
            functions |= _wrap_methods(module, arguments, overlay, undo)
        else:
            undo.enter_context(when_imported(name, partial(wrap_later, name)))
    return functions


def _wrap_methods(
    module: ModuleType, arguments: list[FileArgument], overlay: Overlay, undo: ExitStack
) -> dict[Function, Function]:
    """Returns the wrappers of the plain functions."""
    functions: dict[Function, Function] = {}
    for argument in arguments:
        path, _, name = argument.function.rpartition(".")
        try:
            owner = attrgetter(path)(module) if path else module
            function = getattr(owner, name)
        except AttributeError:  # Such as the learner's own `tables.py`.
            continue
        if isinstance(owner, type):
            undo.enter_context(wrapped_method(owner, name, partial(_redirect, overlay, argument)))
        else:
            functions[function] = partial(_redirect, overlay, argument)
    return functions


def _redirect(overlay: Overlay, argument: FileArgument, call: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not own_work.depth:
        position, use = argument.position, argument.use
        if use == "by mode":
            mode = args[position + 1] if position + 1 < len(args) else kwargs.get("mode", "r")
            use = "read" if mode in ("r", "x", "w-") else "write" if mode in ("w", "w+") else "update"
        find = partial(_find_database if kwargs.get("uri") else _find, overlay, use)
        with own_work:
            if argument.keyword in kwargs:
                kwargs[argument.keyword] = find(kwargs[argument.keyword])
            elif position < len(args):
                args = (*args[:position], find(args[position]), *args[position + 1 :])
    return call(*args, **kwargs)


def _find(overlay: Overlay, use: str, name: Any) -> Any:
    name = overlay.as_meant(name)
    if use == "read":
        return overlay.for_reading(name)
    path = overlay.resolve(name)
    if use == "write" and path and path.is_dir() and overlay.is_old(path):  # A data set, in parts.
        return str(overlay.stand_in_for(path))
    return overlay.for_writing(name, use == "update")


def _find_database(overlay: Overlay, use: str, name: Any) -> Any:
    uri = SQLITE_URI.fullmatch(str(name))
    if not uri or "mode=memory" in uri["options"]:
        return _find(overlay, use, name)
    file = _find(overlay, "read" if "mode=ro" in uri["options"] else use, url2pathname(uri["path"]))
    return Path(file).absolute().as_uri() + uri["options"]
