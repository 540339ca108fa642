"""Applies an overlay to a program's system calls, whichever language it is written in. Linux only."""

import contextlib
import errno
import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from helpers.diagnostics.files import faking
from helpers.diagnostics.files.overlay import Overlay, own_work

if sys.platform == "linux":
    from helpers.diagnostics.files import seccomp

T = TypeVar("T")
SHARED_MEMORY = "/dev/shm/"
"""Ranks meet there, and each has a supervisor of its own, to which the others' files would look old."""
KEEP_TARGET, EXCHANGE = 1, 2
PATHS = {
    **dict.fromkeys(["open", "creat", "truncate", "mkdir", "unlink", "rmdir"], (0,)),
    **dict.fromkeys(["openat", "mkdirat", "unlinkat", "link", "symlink"], (1,)),
    **dict.fromkeys(["renameat", "renameat2"], (1, 3)),
    "rename": (0, 1),
    "symlinkat": (2,),
    "linkat": (3,),
}
"""The positions of the paths that each call changes."""


@cache
def works_here() -> bool:
    """Found by trying: some containers and some versions of WSL forbid it."""
    if sys.platform != "linux":
        return False
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        (decoy := Path(folder, "decoy")).write_text("old")
        command = ["/bin/sh", "-c", "exec 2>&-; echo new > decoy"]
        failed = supervised(Overlay(Path(folder, "scratch")), lambda: subprocess.call(command, cwd=folder))
        return not failed and decoy.read_text() == "old"
    return False


def supervised(overlay: Overlay, start_program: Callable[[], T]) -> T:
    """The program stays supervised to its end. It starts from a new thread, since a filter is for good."""
    starter = ThreadPoolExecutor(max_workers=1)
    was_collecting = gc.isenabled()
    gc.disable()  # A destructor in that thread could remove a file while it holds the GIL, which we need.
    try:
        listener = starter.submit(seccomp.listen).result()
        threading.Thread(target=_serve, args=(listener, overlay), daemon=True).start()
        return starter.submit(start_program).result()
    finally:
        starter.shutdown(wait=False)
        if was_collecting:
            gc.enable()


def _serve(listener: int, overlay: Overlay) -> None:
    own_work.depth = 1
    try:
        for call in seccomp.calls(listener):
            with contextlib.suppress(FileNotFoundError):  # The caller has stopped waiting.
                try:
                    _decide(call, overlay)
                except OSError as error:
                    call.answer(error.errno or errno.EIO)
                except OverflowError:
                    call.answer(errno.EFAULT)
    finally:
        os.close(listener)  # From then on the calls fail, and none goes ahead unseen.


def _decide(call: "seccomp.Call", overlay: Overlay) -> None:
    paths = [call.path(position) for position in PATHS[call.name]]
    if all(path.startswith(SHARED_MEMORY) for path in paths):
        call.go_ahead()
    elif call.name in ("open", "openat", "creat"):
        _open(call, overlay, *paths)
    elif _fake(call, overlay, paths):
        call.answer()
    else:
        call.go_ahead()


def _open(call: "seccomp.Call", overlay: Overlay, path: str) -> None:
    position = seccomp.POSITION_OF_FLAGS.get(call.name)
    flags = call.arguments[position] & 0x7FFFFFFF if position else os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    if (copy := overlay.for_opening(path, flags)) is path:
        call.go_ahead()
        return
    descriptor = os.open(copy, flags | os.O_CREAT, 0o666)
    try:
        call.answer_with_file(descriptor, flags)
    finally:
        os.close(descriptor)


def _fake(call: "seccomp.Call", overlay: Overlay, paths: list[str]) -> bool:
    if call.name in ("unlink", "unlinkat", "rmdir"):
        return faking.removal(overlay, paths[0])
    if call.name == "truncate":
        os.truncate(overlay.for_writing(paths[0], keeps_content=True), call.arguments[1])
        return True
    if not call.name.startswith("rename"):
        return faking.creation(overlay, paths[0])
    flags = call.arguments[4] if call.name == "renameat2" else 0
    if flags & EXCHANGE:
        raise OSError(errno.EINVAL, "As on a file system that cannot exchange two files")
    if flags & KEEP_TARGET and not overlay.is_gone(paths[1]):
        return False
    return faking.renaming(overlay, paths[0], paths[1])
