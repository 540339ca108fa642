"""Making, removing and renaming, where an old name is involved.

Each function returns True if it has done the job in the overlay, and False if the real call can go ahead.
"""

import errno
import os
import shutil
from pathlib import Path
from typing import Any

from helpers.diagnostics.files.overlay import Overlay


def creation(overlay: Overlay, name: Any, link_target: str = "") -> bool:
    """Of a folder or a link."""
    path = overlay.resolve(name, follow=False)
    if path and overlay.is_hidden(path):
        overlay.journal.record("linked" if link_target else "remade", path, link_target)
        return True
    if path and not os.path.lexists(path):
        overlay.note_creation(path)
    return False


def removal(overlay: Overlay, name: Any, with_contents: bool = False) -> bool:
    path = overlay.resolve(name, follow=False)
    if not (path and overlay.is_old(path)):
        return False
    if overlay.is_hidden(path):
        raise _error(errno.ENOENT, name)
    if _is_folder(path):
        if not with_contents and _entries(overlay, path):
            raise _error(errno.ENOTEMPTY, name)
        for new in [each for each in list(overlay.journal.created) if each.is_relative_to(path)]:
            _really_remove(new)
    _really_remove(overlay.copy_of(path))
    overlay.journal.record("removed", path)
    return True


def renaming(overlay: Overlay, src: Any, dst: Any) -> bool:
    source, target = overlay.resolve(src, follow=False), overlay.resolve(dst, follow=False)
    if overlay.is_hidden(source):
        raise _error(errno.ENOENT, src)
    if not os.path.lexists(src):
        return False
    if not (overlay.is_old(source) or overlay.is_old(target)):
        if target:
            overlay.note_creation(target)
        return False
    source, target = source or Path(os.fsdecode(src)), target or Path(os.fsdecode(dst))
    if source != target:
        _require_room(overlay, source, target)
        _move(overlay, source, target)
    return True


def _require_room(overlay: Overlay, source: Path, target: Path) -> None:
    if target.is_relative_to(source):
        raise _error(errno.EINVAL, target)
    if not overlay.is_gone(target):
        if _is_folder(source) != _is_folder(target):
            raise _error(errno.ENOTDIR if _is_folder(source) else errno.EISDIR, target)
        if not removal(overlay, target):
            os.rmdir(target) if _is_folder(target) else os.unlink(target)


def _move(overlay: Overlay, source: Path, target: Path) -> None:
    if _is_folder(source):
        if not creation(overlay, target):
            os.mkdir(target)
        for entry in _entries(overlay, source):
            _move(overlay, entry, target / entry.name)
    elif os.path.islink(source):
        leads_to = overlay.journal.links.get(source) or os.readlink(source)
        if not creation(overlay, target, leads_to):
            os.symlink(leads_to, target)
    else:
        transfer = shutil.copy2 if overlay.is_old(source) else shutil.move
        transfer(overlay.for_reading(source), overlay.for_writing(target))
    if not removal(overlay, source):
        _really_remove(source)


def _entries(overlay: Overlay, folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not overlay.is_hidden(entry)]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _really_remove(path: Path) -> None:
    shutil.rmtree(path) if _is_folder(path) else path.unlink(missing_ok=True)


def _error(number: int, name: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(name))
