"""Linux 5.9 and later: the kernel pauses each system call that could change a file, and asks what to do.

`man 2 seccomp_unotify` describes it. It guards against accidents, not against a hostile program.
"""

import ctypes
import errno
import fcntl
import os
import platform
import select
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from helpers.diagnostics.files.overlay import WRITING

# fmt: off
NUMBERS = {
    "x86_64": {
        "open": 2, "truncate": 76, "rename": 82, "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86,
        "unlink": 87, "symlink": 88, "openat": 257, "mkdirat": 258, "unlinkat": 263, "renameat": 264,
        "linkat": 265, "symlinkat": 266, "renameat2": 316,
    },
    "aarch64": {
        "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38, "truncate": 45,
        "openat": 56, "renameat2": 276,
    },
}.get(platform.machine(), {})
# fmt: on
NAMES = {number: name for name, number in NUMBERS.items()}
SECCOMP, ARCHITECTURE = (277, 0xC00000B7) if platform.machine() == "aarch64" else (317, 0xC000003E)
OPENAT2 = 437
POSITION_OF_FLAGS = {"open": 1, "openat": 2}

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, ASK, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
NO_NEW_PRIVILEGES, SET_FILTER, FULL_SPEED, NEW_LISTENER = 38, 1, 4, 8
RECEIVE, SEND, ADD_DESCRIPTOR, GO_AHEAD = 0xC0502100, 0xC0182101, 0x40182103, 1
CURRENT_FOLDER, LONGEST_PATH = -100, 4096


@dataclass(frozen=True)
class Call:
    """It waits until it gets one of `go_ahead`, `answer` and `answer_with_file`."""

    listener: int
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def path(self, position: int) -> str:
        """A call whose name has `at` gives a folder's descriptor before each path."""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            text = os.pread(memory.fileno(), LONGEST_PATH, self.arguments[position]).partition(b"\0")[0]
        if text.startswith(b"/"):
            return os.fsdecode(text)
        has_folder = self.name.endswith(("at", "at2")) and self.name != "creat"
        folder = ctypes.c_int(self.arguments[position - 1]).value if has_folder else CURRENT_FOLDER
        link = "cwd" if folder == CURRENT_FOLDER else f"fd/{folder}"
        return os.path.join(os.readlink(f"/proc/{self.thread}/{link}"), os.fsdecode(text))

    def go_ahead(self) -> None:
        self._send(0, 0, GO_AHEAD)

    def answer(self, error_number: int = 0) -> None:
        self._send(0, -error_number, 0)

    def answer_with_file(self, descriptor: int, flags: int) -> None:
        request = bytearray(struct.pack("Q4I", self.id, 0, descriptor, 0, flags & os.O_CLOEXEC))
        self._send(fcntl.ioctl(self.listener, ADD_DESCRIPTOR, request), 0, 0)

    def _send(self, value: int, error: int, flags: int) -> None:
        fcntl.ioctl(self.listener, SEND, bytearray(struct.pack("QqiI", self.id, value, error, flags)))


def listen() -> int:
    """Applies for good to this thread, and to all that it starts. Returns the listener's descriptor."""
    if not NUMBERS:
        raise OSError(errno.ENOSYS, f"The system calls of {platform.machine()} are not known")
    instructions = [struct.pack("HBBI", *instruction) for instruction in _filter()]
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    library, word = ctypes.CDLL(None, use_errno=True), ctypes.c_long
    library.prctl(NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0))
    listener = library.syscall(word(SECCOMP), word(SET_FILTER), word(NEW_LISTENER | FULL_SPEED), program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(listener)


def calls(listener: int) -> Iterator[Call]:
    """Until the last thread that could make one has ended."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & select.POLLIN:
        try:
            fcntl.ioctl(listener, RECEIVE, message := bytearray(80))
        except (FileNotFoundError, InterruptedError):  # A signal got to the caller first, or to us.
            continue
        id_, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", message)
        yield Call(listener, id_, thread, NAMES[number], tuple(arguments))


def _filter() -> Iterator[tuple[int, int, int, int]]:
    """In BPF: an operation, how many instructions to skip if true and if false, and a value."""
    yield from [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, ARCHITECTURE), (RETURN, 0, 0, ALLOW), (LOAD, 0, 0, 0)]
    # A filter cannot read the flags of `openat2`. Its callers fall back on `openat`.
    yield from [(IF_EQUAL, 0, 1, OPENAT2), (RETURN, 0, 0, FAIL | errno.ENOSYS)]
    for name, number in NUMBERS.items():
        verdict = [(RETURN, 0, 0, ASK)]
        if name in POSITION_OF_FLAGS:
            flags = (LOAD, 0, 0, 16 + 8 * POSITION_OF_FLAGS[name])
            verdict = [flags, (IF_ANY_BIT, 0, 1, WRITING | os.O_CREAT), *verdict, (RETURN, 0, 0, ALLOW)]
        yield from [(IF_EQUAL, 0, len(verdict), number), *verdict]
    yield RETURN, 0, 0, ALLOW
