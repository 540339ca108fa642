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

from helpers.diagnostics.files import faking, looking
from helpers.diagnostics.files.libraries import redirect_libraries
from helpers.diagnostics.files.overlay import WRITING, Overlay, own_work
from helpers.diagnostics.files.programs import Programs
from helpers.diagnostics.patching import Function, when_imported, wrapped_everywhere, wrapped_method

IN_CHILD = f"""
import sys
from {__name__} import protect_for_good
protect_for_good(scratch, trust_programs)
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
            os.symlink: self._make_symbolic_link,
            os.link: self._make_hard_link,
            **dict.fromkeys([os.rename, os.replace], self._rename),
            **dict.fromkeys([os.remove, os.unlink, os.rmdir], partial(self._remove, False)),
            shutil.rmtree: partial(self._remove, True),
            **looking.wrappers(self.overlay),
        }
        _add_audit_hook()
        with ExitStack() as undo:
            functions: dict[Function, Function] = {f: partial(_once, w) for f, w in wrappers.items()}
            functions |= {os.system: self.programs.system, **redirect_libraries(self.overlay, undo)}
            undo.enter_context(wrapped_everywhere(functions))
            looking.update_globbing(undo)
            undo.enter_context(wrapped_method(subprocess.Popen, "__init__", self.programs.popen))
            for name in SPAWNERS:
                undo.enter_context(when_imported(name, partial(self._protect_children, undo)))
            _active.append(self)
            undo.callback(_active.remove, self)
            yield

    def _open(self, open_file: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if opener := kwargs.get("opener"):  # It chooses the file itself, through `os.open`.
            return open_file(file, mode, *args, **kwargs | {"opener": partial(_as_the_run, opener)})
        file = self.overlay.as_meant(file)
        if not set(mode) & set("wax+"):
            file = self.overlay.for_reading(file)
        elif "x" not in mode or self.overlay.is_gone(file):
            file = self.overlay.for_writing(file, keeps_content="w" not in mode)
        return open_file(file, mode, *args, **kwargs)

    def _open_descriptor(self, open_file: Function, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        name = self.overlay.as_meant(path, kwargs.get("dir_fd"))
        copy = self.overlay.for_opening(name, flags)
        return int(
            open_file(copy, flags | os.O_CREAT * bool(copy is not name and flags & WRITING), *args, **kwargs)
        )

    def _update(self, update: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """A file's time counts too: a run may resume from the newest checkpoint."""
        name = self.overlay.as_meant(path, kwargs.get("dir_fd"))
        update(self.overlay.for_writing(name, keeps_content=True), *args, **kwargs)

    def _change_mode(self, change: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """`shutil.copy` ends with this. A file with no copy does change, as a program that is to run must."""
        change(self.overlay.for_reading(self.overlay.as_meant(path, kwargs.get("dir_fd"))), *args, **kwargs)

    def _make_folder(self, make: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        path = self.overlay.as_meant(path, kwargs.get("dir_fd"), follow=False)
        if not faking.creation(self.overlay, path):
            make(path, *args, **kwargs)

    def _make_symbolic_link(self, make: Function, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        dst = self.overlay.as_meant(dst, kwargs.get("dir_fd"), follow=False)
        if not faking.creation(self.overlay, dst, os.fsdecode(src)):
            make(src, dst, *args, **kwargs)

    def _make_hard_link(self, make: Function, src: Any, dst: Any, **kwargs: Any) -> None:
        source = self.overlay.as_meant(src, kwargs.get("src_dir_fd"))
        dst = self.overlay.as_meant(dst, kwargs.get("dst_dir_fd"), follow=False)
        is_redirected = self.overlay.for_reading(source) is not source
        if self.overlay.is_gone(dst) and (is_redirected or os.path.lexists(dst)):
            shutil.copy2(self.overlay.for_reading(source), self.overlay.for_writing(dst))
        elif not faking.creation(self.overlay, dst):
            make(source, dst, **kwargs)

    def _remove(self, with_contents: bool, remove: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        path = self.overlay.as_meant(path, kwargs.get("dir_fd"), follow=False)
        is_gone = with_contents and self.overlay.is_hidden(self.overlay.resolve(path, follow=False))
        if is_gone:  # `rmtree` has its own ways to report that.
            remove(self.overlay.for_reading(path), *args, **kwargs)
        elif not faking.removal(self.overlay, path, with_contents):
            remove(path, *args, **kwargs)

    def _rename(self, rename: Function, src: Any, dst: Any, **folders: Any) -> None:
        src = self.overlay.as_meant(src, folders.get("src_dir_fd"), follow=False)
        dst = self.overlay.as_meant(dst, folders.get("dst_dir_fd"), follow=False)
        if not faking.renaming(self.overlay, src, dst):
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
        elif details[2] & WRITING and not details[2] & os.O_EXCL and not own_work.depth:
            with own_work:
                path = self.overlay.resolve(details[0])
                is_old_file = path and self.overlay.is_old(path) and path.is_file()
            if is_old_file:
                raise PermissionError(errno.EACCES, "A run that is being diagnosed may not change", str(path))


def _once(wrapper: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
    if own_work.depth:
        return original(*args, **kwargs)
    with own_work:
        return wrapper(original, *args, **kwargs)


def _as_the_run(function: Function, *args: Any) -> Any:
    depth, own_work.depth = own_work.depth, 0
    try:
        return function(*args)
    finally:
        own_work.depth = depth


class _InChild:
    def __init__(self, protection: Protection) -> None:
        self.names = {
            "scratch": protection.overlay.scratch,
            "trust_programs": protection.programs.trusted,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (IN_CHILD, self.names)


_for_good = ExitStack()


def protect_for_good(scratch: Path, trust_programs: bool) -> None:
    _for_good.enter_context(Protection(scratch, trust_programs).installed())


@cache
def _add_audit_hook() -> None:
    """Once, since such a hook cannot be removed."""
    sys.addaudithook(lambda event, details: _active[-1].audit(event, details) if _active else None)
