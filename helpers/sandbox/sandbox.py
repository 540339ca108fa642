"""One way of confining, and the start of a child process under it."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal

from helpers.curriculum import PACKAGE
from helpers.execution import processes
from helpers.sandbox import allowed

Mechanism = Literal["namespaces", "landlock", "seatbelt", "none"]
OUTPUT = "child"
SHARED_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Sandbox:
    mechanism: Mechanism
    environment: Mapping[str, str]
    readable: tuple[Path, ...] = ()
    gaps: tuple[str, ...] = ()
    """What this system cannot confine, though it confines files."""

    @property
    def confines(self) -> bool:
        return self.mechanism != "none"

    def exposes(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in self.readable)

    def start(
        self, target: Callable[..., None], *args: Any, scratch: Path, preload: Sequence[str] = ()
    ) -> tuple[BaseProcess, Connection]:
        """Like `processes.start`. The child begins in an empty folder, and can write only beside it.

        What it sends through the pipe must not be unpickled.
        """
        # The fork server's imports may use the real home folder's caches. It runs no submitted code.
        environment = {**self.environment, "HOME": str(Path.home()), "USERPROFILE": str(Path.home())}
        preload = [*preload, "helpers.sandbox.landlock", "helpers.sandbox.namespaces"]
        first = partial(self._enter, scratch.resolve())
        return processes.start(
            target, *args, scratch=scratch, name=OUTPUT, preload=preload, environment=environment, first=first
        )

    def close_loopback(self) -> None:
        """In the child, if it needs no ranks. Landlock cannot tell their connections from any others."""
        if self.mechanism == "landlock":
            from helpers.sandbox import landlock

            landlock.restrict([], [Path("/")], tcp=False)

    def _enter(self, scratch: Path) -> None:
        # The child's output files stay outside `box`, so that it cannot swap them for links.
        box = scratch / "box"
        for name in ("work", "home", "tmp", "shm", "path"):
            (box / name).mkdir(parents=True)
        _move_in(box)
        if self.confines:
            # A new interpreter cannot look for `helpers` in the checkout, which it may not list.
            (box / "path" / PACKAGE.name).symlink_to(PACKAGE)
            sys.path.insert(0, str(box / "path"))
            os.environ["PYTHONPATH"] = os.pathsep.join(
                filter(None, [sys.path[0], os.environ.get("PYTHONPATH")])
            )
            self._confine(box)
        os.chdir(box / "work")

    def _confine(self, box: Path) -> None:
        writable = [box, *allowed.devices()]
        if self.mechanism == "seatbelt":
            from helpers.sandbox import seatbelt

            seatbelt.restrict(self.readable, writable)
            return
        from helpers.sandbox import landlock, namespaces

        if self.mechanism == "landlock":
            landlock.restrict(self.readable, [*writable, *filter(Path.exists, [SHARED_MEMORY])], tcp=True)
            return
        (root := box.with_name("root")).mkdir()
        private = {Path("/tmp"): box / "tmp", SHARED_MEMORY: box / "shm"}
        namespaces.enter(root, self.readable, {path: path for path in writable} | private)
        if landlock.VERSION >= landlock.SIGNALS_SINCE:
            landlock.restrict([], [Path("/")], tcp=True)


def _move_in(box: Path) -> None:
    """Point the home folder, the caches and temporary files into the box."""
    home, temporary = str(box / "home"), str(box / "tmp")
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), home))
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary), USER="student", USERNAME="student")
    tempfile.tempdir = None
    vars(multiprocessing.current_process())["_config"].pop("tempdir", None)
