"""Linux: a file system that holds only what is allowed, and a network with nobody else on it."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
BIND, RECURSIVE, PRIVATE, DETACH = 0x1000, 0x4000, 0x40000, 2
MOUNT_SETATTR, CURRENT_FOLDER, WHOLE_TREE, READ_ONLY = 442, -100, 0x8000, 1
SET_INTERFACE_FLAGS, INTERFACE_UP = 0x8914, 1
NO_NEW_PRIVILEGES, CAPABILITIES_VERSION = 38, 0x20080522
LINKS = {"/dev/fd": "/proc/self/fd", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2"}


def enter(root: Path, readable: Sequence[Path], writable: Mapping[Path, Path]) -> None:
    """`root` is an empty folder. `writable` maps each place inside to its source. Needs a single thread."""
    user, group = os.geteuid(), os.getegid()
    _call("unshare", NEW_USERS | NEW_MOUNTS | NEW_NETWORK | NEW_IPC)
    for name, line in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(line)
    _call("mount", None, b"/", None, RECURSIVE | PRIVATE, None)
    _call("mount", b"tmpfs", bytes(root), b"tmpfs", 0, None)
    _fill(root, readable, writable)
    _make_read_only(root, 0)
    os.chdir(root)
    _call("pivot_root", b".", b".")
    _call("umount2", b".", DETACH)
    os.chdir("/")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))
    # Without its capabilities, the process cannot undo any of this.
    _call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", CAPABILITIES_VERSION, 0), bytes(24))


def _fill(root: Path, readable: Sequence[Path], writable: Mapping[Path, Path]) -> None:
    links = {Path(place): Path(target) for place, target in LINKS.items()}
    links |= {path: path.readlink() for path in readable if path.is_symlink() and len(path.parts) == 2}
    wanted = {form for path in readable for form in (path, path.resolve()) if form not in links}
    outermost = {path: path for path in wanted if not (wanted | links.keys()).intersection(path.parents)}
    for place, source in sorted((outermost | dict(writable)).items()):
        inside = root / place.relative_to("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        if not inside.exists():
            inside.mkdir() if source.is_dir() else inside.touch()
        _call("mount", bytes(source), bytes(inside), None, BIND | RECURSIVE, None)
        if place not in writable:
            _make_read_only(inside, WHOLE_TREE)
    for place, target in links.items():
        (root / place.relative_to("/")).symlink_to(target)


def _make_read_only(mount: Path, flags: int) -> None:
    attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
    _call("syscall", MOUNT_SETATTR, CURRENT_FOLDER, bytes(mount), flags, attributes, len(attributes))


def _call(function: str, *arguments: int | bytes | None) -> None:
    words = (ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments)
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*words):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
