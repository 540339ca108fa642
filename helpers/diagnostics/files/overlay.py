"""Where a write goes: a new file is written in place, and an old one gets a copy in the scratch folder."""

import os
import shutil
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

NOT_FILES = ("/proc/", "/sys/", "/dev/std", "/dev/fd/")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


class _OwnWork(threading.local):
    is_on = False

    def __enter__(self) -> None:
        self.is_on = True

    def __exit__(self, *_: object) -> None:
        self.is_on = False


own_work = _OwnWork()
"""On while a thread redirects a call, so that what it does with files is not redirected again."""


def new_scratch() -> Path:
    """It is made only when it is needed."""
    return Path(tempfile.gettempdir()) / f"course-diagnose-{uuid.uuid4().hex[:12]}"


class Overlay:
    def __init__(self, scratch: Path) -> None:
        """The copies lie under `scratch` by their full paths, so other processes of the run find them too."""
        self.scratch = Path(os.path.realpath(scratch))
        self.created: dict[Path, None] = {}
        self.removed: set[Path] = set()
        """What the run believes that it has removed."""

    @property
    def protected(self) -> list[Path]:
        copies = [file.relative_to(self.scratch) for file in self.scratch.rglob("*") if file.is_file()]
        originals = (
            Path(f"{copy.parts[0]}:\\" if os.name == "nt" else "/", *copy.parts[os.name == "nt" :])
            for copy in copies
        )
        return sorted({*originals, *self.removed})

    @property
    def new_files(self) -> list[Path]:
        return [path for path in list(self.created) if path.is_file()]

    def resolve(self, name: Any, follow: bool = True) -> Path | None:
        """None for what needs no protection, such as a descriptor, an open file or Python's own cache."""
        if not isinstance(name, str | bytes | os.PathLike):
            return None
        given = Path(os.fsdecode(name)).absolute()  # `abspath` would get `link/..` wrong.
        if follow or given.name == "..":
            path = Path(os.path.realpath(given))
        else:
            path = Path(os.path.realpath(given.parent), given.name)
        is_exempt = (
            str(given).startswith(NOT_FILES)
            or "__pycache__" in path.parts
            or path.is_relative_to(self.scratch)
        )
        return None if is_exempt else path

    def is_old(self, path: Path | None) -> bool:
        if path is None or path in self.created or any(folder in self.created for folder in path.parents):
            return False
        return os.path.isfile(path) or os.path.isdir(path) or os.path.islink(path)

    def is_gone(self, name: Any) -> bool:
        """As the run sees it."""
        path = self.resolve(name, follow=False)
        if path is None or not os.path.lexists(path):
            return True
        return self.is_old(path) and self._is_removed(path) and not self._copy_of(path).exists()

    def for_reading(self, name: Any) -> Any:
        path = self.resolve(name) if self.scratch.exists() else None
        return str(self._copy_of(path)) if path and self._copy_of(path).is_file() else name

    def for_writing(self, name: Any, keeps_content: bool = False) -> Any:
        path = self.resolve(name)
        if path is None or os.path.isdir(path):
            return name
        if not os.path.lexists(path):
            self.created[path] = None
            return name
        may_be_linked_to_an_old_file = os.path.isfile(path) and path.stat().st_nlink > 1
        if not (self.is_old(path) or may_be_linked_to_an_old_file):
            return name
        copy = self._make_room_for(path)
        if keeps_content and not copy.exists() and not self._is_removed(path):
            shutil.copyfile(path, copy)
        return str(copy)

    def for_opening(self, name: Any, flags: int) -> Any:
        if not flags & (WRITING | os.O_CREAT):
            return self.for_reading(name)
        if flags & os.O_EXCL and flags & os.O_CREAT and not self.is_gone(name):
            return name
        return self.for_writing(name, keeps_content=not flags & os.O_TRUNC)

    def fake_creation(self, name: Any) -> bool:
        """Of a folder or a link. Like the next two, it returns False if the real call can go ahead."""
        path = self.resolve(name, follow=False)
        if path and not os.path.lexists(path):
            self.created[path] = None
        return bool(path and self.is_old(path) and self._is_removed(path))

    def fake_removal(self, name: Any) -> bool:
        path = self.resolve(name, follow=False)
        if not (path and self.is_old(path)):
            return False
        self.removed.add(path)
        if self._copy_of(path).is_file():
            self._copy_of(path).unlink()
        return True

    def fake_rename(self, src: Any, dst: Any) -> bool:
        source, target = self.resolve(src, follow=False), self.resolve(dst, follow=False)
        if not os.path.lexists(src):
            return False
        is_target_old = self.is_old(target)
        if target and is_target_old:
            dst = self._make_room_for(target)
            shutil.rmtree(dst, ignore_errors=True)
        elif target:
            self.created[target] = None
        if source and self.is_old(source):
            if source != target:
                self._copy(source, Path(os.fsdecode(dst)))
                self.fake_removal(source)
        elif is_target_old and os.path.islink(src):
            os.unlink(src)  # Among the copies, a link would lead later writes to the file that it names.
            self.fake_removal(target)
        elif is_target_old:
            shutil.move(src, dst)
        else:
            return False
        return True

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            target.unlink(missing_ok=True)  # It may be a link.
            shutil.copy2(self.for_reading(source), target)

    def _copy_of(self, path: Path) -> Path:
        return self.scratch.joinpath(path.anchor.strip(":/\\"), *path.parts[1:])

    def _make_room_for(self, path: Path) -> Path:
        self.scratch.mkdir(mode=0o700, exist_ok=True)  # The files may be private.
        self._copy_of(path).parent.mkdir(parents=True, exist_ok=True)
        return self._copy_of(path)

    def _is_removed(self, path: Path) -> bool:
        return path in self.removed or any(folder in self.removed for folder in path.parents)
