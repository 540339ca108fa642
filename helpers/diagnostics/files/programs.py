"""Another program starts under a supervisor. Where there is none, it starts only if it changes no file."""

import errno
import os
import re
import sys
import threading
import traceback
from pathlib import PureWindowsPath
from typing import Any

from helpers.diagnostics.files import supervisor
from helpers.diagnostics.files.overlay import Overlay
from helpers.diagnostics.patching import Function

HARMLESS = re.compile(
    r"(clear|cls|echo|hostname|lscpu|mkdir|nproc|nvidia-smi|uname|ver"
    r"|git (describe|diff|log|rev-parse|show|status|version)|(python[\d.]* -m )?pip3? (freeze|list))( .*)?"
)
WRITES_OR_STARTS_MORE = re.compile(r"[>;&|`$\n]|--(output|filename|log)| -f")
KEEP_TO_THEIR_OWN_FILES = re.compile(
    r"(ctypes|multiprocessing|platform|torch(?!\.distributed)|triton|uuid)\b"
)
"""These modules ask about the machine, or compile into their caches."""
IN_BETWEEN = {"os", "subprocess", "helpers.diagnostics.patching", __name__}
COMMAND_OF_EVENT = {"os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2, "os.startfile": 0}
"""The other ways to start a program, which only an audit hook sees."""


class Programs:
    def __init__(self, overlay: Overlay, trusted: bool) -> None:
        """They are `trusted` if the user says so, or if this whole process is supervised."""
        self.overlay, self.trusted = overlay, trusted
        self.any_started = False
        self.refused: dict[str, None] = {}
        self._starting = threading.local()

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event in COMMAND_OF_EVENT and not getattr(self._starting, "is_on", False):
            self._admit(details[COMMAND_OF_EVENT[event]])
            self.any_started = True

    def popen(self, start: Function, process: Any, args: Any, *more: Any, **options: Any) -> None:
        args = args if isinstance(args, str | bytes | os.PathLike) else list(args)
        self._start(args, lambda: start(process, args, *more, **options))

    def system(self, system: Function, command: Any) -> Any:
        try:
            return self._start(command, lambda: system(command))
        except PermissionError as error:  # `os.system` reports a failure by its status, and scripts go on.
            print(error.strerror, file=sys.stderr)
            return 1

    def _start(self, command: Any, start: Function) -> Any:
        def start_once() -> Any:
            self._starting.is_on = True
            try:
                return start()
            finally:
                self._starting.is_on = False

        if (caller := _caller()) == supervisor.__name__ or KEEP_TO_THEIR_OWN_FILES.match(caller):
            return start_once()
        is_supervised = not self.trusted and supervisor.works_here()
        if not is_supervised:
            self._admit(command)
        self.any_started = True
        return supervisor.supervised(self.overlay, start_once) if is_supervised else start_once()

    def _admit(self, command: Any) -> None:
        if self.trusted:
            return
        first, *rest = map(os.fsdecode, command if isinstance(command, list | tuple) else [command])
        program = PureWindowsPath(first).name.removesuffix(".exe") if rest or " " not in first else first
        line = " ".join([program, *rest])
        if not HARMLESS.fullmatch(line) or WRITES_OR_STARTS_MORE.search(line):
            self.refused[line] = None
            raise PermissionError(errno.EACCES, refusal(line))


def refusal(command: str) -> str:
    return (
        f"`{command}` was not started, because here it cannot be kept from changing your files. If it is "
        "safe, use `course diagnose --trust-programs`, or `diagnose(trust_programs=True)` in a notebook."
    )


def _caller() -> str:
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((name for name in names if name not in IN_BETWEEN), "")
