"""Wraps each way in which Python writes, renames and removes files."""

import builtins
import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from helpers.diagnostics.files.libraries import redirect_libraries
from helpers.diagnostics.files.overlay import WRITING, Overlay, own_work
from helpers.diagnostics.files.programs import Programs
from helpers.diagnostics.patching import Function, when_imported, wrapped_everywhere, wrapped_method

IN_CHILD = f"""
import sys
from {__name__} import protect_for_good
protect_for_good(scratch, created, trust_programs)
for name in [name for name in sys.modules if name.partition(".")[0] == "helpers"]:
    del sys.modules[name]
"""
"""It is sent as text, and then makes way, since the script may have a `helpers` of its own."""
SPAWNERS = ("multiprocessing.spawn", "joblib.externals.loky.backend.spawn")
_active: list["Protection"] = []


class Protection:
    def __init__(self, scratch: Path, trust_programs: bool = False) -> None:
        self.overlay = Overlay(scratch)
        self.programs = Programs(self.overlay, trust_programs)

    @contextmanager
    def installed(self) -> Iterator[None]:
        wrappers: dict[Function, Function] = {
            builtins.open: self._open,
            os.open: self._open_descriptor,
            **dict.fromkeys([os.truncate, os.utime], self._update),
            os.chmod: self._change_mode,
            os.mkdir: self._make_folder,
            **dict.fromkeys([os.link, os.symlink], self._make_link),
            **dict.fromkeys([os.rename, os.replace], self._rename),
            **dict.fromkeys([os.remove, os.unlink, os.rmdir, shutil.rmtree], self._remove),
        }
        _add_audit_hook()
        with ExitStack() as undo:
            functions: dict[Function, Function] = {f: partial(_once, w) for f, w in wrappers.items()}
            functions |= {os.system: self.programs.system, **redirect_libraries(self.overlay, undo)}
            undo.enter_context(wrapped_everywhere(functions))
            undo.enter_context(wrapped_method(subprocess.Popen, "__init__", self.programs.popen))
            for name in SPAWNERS:
                undo.enter_context(when_imported(name, partial(self._protect_children, undo)))
            _active.append(self)
            undo.callback(_active.remove, self)
            yield

    def _open(self, open_file: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener"):  # It chooses the file itself, through `os.open`.
            own_work.is_on = False
        elif not set(mode) & set("wax+"):
            file = self.overlay.for_reading(file)
        elif "x" not in mode or self.overlay.is_gone(file):
            file = self.overlay.for_writing(file, keeps_content="w" not in mode)
        return open_file(file, mode, *args, **kwargs)

    def _open_descriptor(self, open_file: Function, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        name = _full_path(path, kwargs.get("dir_fd"))
        if (copy := self.overlay.for_opening(name, flags)) is name:
            return int(open_file(path, flags, *args, **kwargs))
        return int(open_file(copy, flags | os.O_CREAT, *args, **kwargs))

    def _update(self, update: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """A file's time counts too: a run may resume from the newest checkpoint."""
        name = _full_path(path, kwargs.get("dir_fd"))
        update(self.overlay.for_writing(name, keeps_content=True), *args, **kwargs)

    def _change_mode(self, change: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """`shutil.copy` ends with this. A file with no copy does change, as a program that is to run must."""
        change(self.overlay.for_reading(_full_path(path, kwargs.get("dir_fd"))), *args, **kwargs)

    def _make_folder(self, make: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        if not self.overlay.fake_creation(_full_path(path, kwargs.get("dir_fd"))):
            make(path, *args, **kwargs)

    def _make_link(self, make: Function, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        if not self.overlay.fake_creation(_full_path(dst, kwargs.get("dir_fd", kwargs.get("dst_dir_fd")))):
            make(src, dst, *args, **kwargs)

    def _remove(self, remove: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        if not self.overlay.fake_removal(_full_path(path, kwargs.get("dir_fd"))):
            remove(path, *args, **kwargs)

    def _rename(self, rename: Function, src: Any, dst: Any, **folders: Any) -> None:
        names = _full_path(src, folders.get("src_dir_fd")), _full_path(dst, folders.get("dst_dir_fd"))
        if not self.overlay.fake_rename(*names):
            rename(src, dst, **folders)

    def _protect_children(self, undo: ExitStack, spawner: ModuleType) -> None:
        def prepare(original: Function, *args: Any, **kwargs: Any) -> dict[str, Any]:
            """A spawned process unpickles this before it runs any of the user's code."""
            return {**original(*args, **kwargs), "course_protection": _InChild(self)}

        undo.enter_context(wrapped_method(spawner, "get_preparation_data", prepare))

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        """Refuses what went round the wrappers, such as `io.FileIO`."""
        if event != "open":
            self.programs.audit(event, details)
        elif details[2] & WRITING and not own_work.is_on:
            path = self.overlay.resolve(details[0])
            if path and self.overlay.is_old(path) and path.is_file() and not details[2] & os.O_EXCL:
                raise PermissionError(errno.EACCES, "A run that is being diagnosed may not change", str(path))


def _once(wrapper: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
    if own_work.is_on:
        return original(*args, **kwargs)
    with own_work:
        return wrapper(original, *args, **kwargs)


class _InChild:
    def __init__(self, protection: Protection) -> None:
        self.names = {
            "scratch": protection.overlay.scratch,
            "created": dict(protection.overlay.created),
            "trust_programs": protection.programs.trusted,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (IN_CHILD, self.names)


_for_good = ExitStack()


def protect_for_good(scratch: Path, created: dict[Path, None], trust_programs: bool) -> None:
    protection = Protection(scratch, trust_programs)
    protection.overlay.created = created
    _for_good.enter_context(protection.installed())


def _full_path(path: Any, folder: int | None) -> Any:
    if folder is None or not os.path.exists(f"/proc/self/fd/{folder}"):
        return path
    return os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(path))


@cache
def _add_audit_hook() -> None:
    """Once, since such a hook cannot be removed."""
    sys.addaudithook(lambda event, details: _active[-1].audit(event, details) if _active else None)
