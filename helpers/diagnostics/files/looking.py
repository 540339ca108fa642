"""`exists`, `stat`, `glob` and their kin show a run its own version of the files, as `open` does."""

import glob
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, Self
from unittest import mock

from helpers.diagnostics.files.overlay import Overlay
from helpers.diagnostics.patching import Function


def wrappers(overlay: Overlay) -> dict[Function, Function]:
    """On Windows, the functions of `os.path` do not go through `stat`."""
    return {
        **dict.fromkeys(
            [os.stat, os.access, os.path.exists, os.path.isfile, os.path.isdir], partial(_look, overlay, True)
        ),
        **dict.fromkeys([os.lstat, os.path.lexists, os.path.islink], partial(_look, overlay, False)),
        os.readlink: partial(_read_link, overlay),
        os.listdir: partial(_list, overlay),
        os.scandir: partial(_scan, overlay),
    }


def update_globbing(undo: ExitStack) -> None:
    """From Python 3.13, `Path.glob` keeps these functions in a class. Call it once they are wrapped."""
    for owner in [each for each in vars(glob).values() if isinstance(each, type)]:
        for name, wrapped in {"scandir": os.scandir, "lstat": os.lstat, "lexists": os.path.lexists}.items():
            if getattr(owner, name, None) is getattr(wrapped, "__wrapped__", wrapped):
                undo.enter_context(mock.patch.object(owner, name, wrapped))


def _look(overlay: Overlay, follow: bool, look: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
    follow = kwargs.get("follow_symlinks", follow)
    if overlay.differs_from_the_disk:
        path = overlay.for_reading(overlay.as_meant(path, kwargs.get("dir_fd"), follow), follow)
    return look(path, *args, **kwargs)


def _read_link(overlay: Overlay, read: Function, path: Any, **kwargs: Any) -> Any:
    link = overlay.resolve(path, follow=False)
    return (link and overlay.journal.links.get(link)) or read(path, **kwargs)


def _list(overlay: Overlay, list_folder: Function, path: Any = ".") -> list[Any]:
    names: list[Any] = list_folder(path := overlay.for_reading(overlay.as_meant(path)))
    if not overlay.journal.removed or not (folder := overlay.resolve(path)):
        return names
    return [name for name in names if not overlay.is_hidden(folder / os.fsdecode(name))]


def _scan(overlay: Overlay, scan: Function, path: Any = ".") -> Any:
    entries = scan(path := overlay.for_reading(overlay.as_meant(path)))
    if not overlay.journal.removed or not (folder := overlay.resolve(path)):
        return entries
    with entries:
        return _Entries(iter([e for e in entries if not overlay.is_hidden(folder / os.fsdecode(e.name))]))


class _Entries(ExitStack):
    """Like the result of `scandir`: an iterator that can be closed, and used in a `with`."""

    def __init__(self, entries: Iterator[os.DirEntry[Any]]) -> None:
        super().__init__()
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._entries)
