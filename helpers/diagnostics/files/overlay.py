"""Where a write goes: a new file is written in place, and an old one gets a copy in the scratch folder."""

import os
import shutil
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

from helpers.diagnostics.files.journal import Journal

NOT_FILES = ("/proc/", "/sys/", "/dev/std", "/dev/fd/")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
NAME = str | bytes | os.PathLike


class _OwnWork(threading.local):
    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


own_work = _OwnWork()
"""Entered while a thread uses an overlay, so that it sees the real files and is not redirected itself."""


def new_scratch() -> Path:
    """It is made only when it is needed."""
    return Path(tempfile.gettempdir()) / f"course-diagnose-{uuid.uuid4().hex[:12]}"


class Overlay:
    def __init__(self, scratch: Path) -> None:
        """The copies lie under `scratch` by their full paths, so other processes of the run find them too."""
        self.scratch = Path(os.path.realpath(scratch))
        self.journal = Journal(self.scratch.with_suffix(".journal"))

    def close(self) -> None:
        self.journal.catch_up()
        self.journal.file.unlink(missing_ok=True)

    @property
    def protected(self) -> list[Path]:
        with own_work:
            self.journal.catch_up()
            return sorted(self.journal.copied | self.journal.removed)

    @property
    def new_files(self) -> list[Path]:
        with own_work:
            self.journal.catch_up()
            return [path for path in list(self.journal.created) if path.is_file()]

    @property
    def differs_from_the_disk(self) -> bool:
        self.journal.catch_up()
        return bool(self.journal.copied or self.journal.removed)

    def resolve(self, name: Any, follow: bool = True) -> Path | None:
        """None for what needs no protection, such as a descriptor, an open file or Python's own cache."""
        if not isinstance(name, NAME):
            return None
        self.journal.catch_up()
        given = Path(os.fsdecode(name)).absolute()  # `abspath` would get `link/..` wrong.
        if follow or given.name == "..":
            path = Path(os.path.realpath(given))
        else:
            path = Path(os.path.realpath(given.parent), given.name)
        is_ours = path == self.journal.file or path.is_relative_to(self.scratch)
        return None if is_ours or str(given).startswith(NOT_FILES) or "__pycache__" in path.parts else path

    def is_old(self, path: Path | None) -> bool:
        if path is None or any(each in self.journal.created for each in (path, *path.parents)):
            return False
        return os.path.isfile(path) or os.path.isdir(path) or os.path.islink(path)

    def is_hidden(self, path: Path | None) -> bool:
        """It is on the disk, but the run believes that it has removed it."""
        if path is None or self.journal.removed.isdisjoint((path, *path.parents)):
            return False
        return self.is_old(path) and path not in self.journal.remade and not self.copy_of(path).is_file()

    def is_gone(self, name: Any) -> bool:
        path = self.resolve(name, follow=False)
        return path is None or not os.path.lexists(path) or self.is_hidden(path)

    def as_meant(self, name: Any, folder: int | None = None, follow: bool = True) -> Any:
        """The name without its folder's descriptor, and through the links that the run has replaced."""
        if not isinstance(name, NAME):
            return name
        if folder is not None and os.path.exists(f"/proc/self/fd/{folder}"):
            name = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(name))
        self.journal.catch_up()
        if not (links := self.journal.links):
            return name
        given = Path(os.fsdecode(name)).absolute()
        for start in [*reversed(given.parents), *[given] * follow]:
            if any(start.name == link.name for link in list(links)):
                link = Path(os.path.realpath(start.parent), start.name)
                if link in links:
                    return str(link.parent / links[link] / given.relative_to(start))
        return name

    def for_reading(self, name: Any, follow: bool = True) -> Any:
        """For what the run has removed, that is a name with no file."""
        if self.differs_from_the_disk:
            for path in (self.resolve(name, follow=False), self.resolve(name) if follow else None):
                if path and self.is_hidden(path):
                    return str(self.scratch / "removed" / path.name)
                if path in self.journal.copied and self.copy_of(path).is_file():
                    return str(self.copy_of(path))
        return name

    def for_writing(self, name: Any, keeps_content: bool = False) -> Any:
        entry = self.resolve(name, follow=False)
        path = entry if self.is_hidden(entry) else self.resolve(name)
        if path is None or os.path.isdir(path):
            return name
        if not os.path.lexists(path):
            self.note_creation(path)
            return name
        may_be_linked_to_an_old_file = os.path.isfile(path) and path.stat().st_nlink > 1
        if not (self.is_old(path) or may_be_linked_to_an_old_file):
            return name
        needs_content = keeps_content and not self.is_hidden(path) and not self.copy_of(path).exists()
        copy = self.stand_in_for(path)
        if needs_content:
            shutil.copyfile(path, copy)
        return str(copy)

    def for_opening(self, name: Any, flags: int) -> Any:
        if not flags & (WRITING | os.O_CREAT):
            return self.for_reading(name)
        if flags & os.O_EXCL and flags & os.O_CREAT and not self.is_gone(name):
            return name
        return self.for_writing(name, keeps_content=not flags & os.O_TRUNC)

    def note_creation(self, path: Path) -> None:
        self._bring_back(path.parent)
        if path not in self.journal.created:
            self.journal.record("created", path)

    def copy_of(self, path: Path) -> Path:
        return self.scratch.joinpath(path.anchor.strip(":/\\"), *path.parts[1:])

    def stand_in_for(self, path: Path) -> Path:
        """Makes room for the copy that takes an old file's place."""
        self.scratch.mkdir(mode=0o700, exist_ok=True)  # The files may be private.
        self.copy_of(path).parent.mkdir(parents=True, exist_ok=True)
        self._bring_back(path.parent)
        if path not in self.journal.copied:
            self.journal.record("copied", path)
        if os.path.islink(path):
            self.journal.record("linked", path, str(self.copy_of(path)))
        return self.copy_of(path)

    def _bring_back(self, folder: Path) -> None:
        """Another program still sees a removed folder, and so may write to it without making it."""
        for each in filter(self.is_hidden, (folder, *folder.parents)):
            self.journal.record("remade", each)
