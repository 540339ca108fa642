"""macOS: the system's sandbox, which `sandbox-exec` also uses."""

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path

GENERAL = """(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm system-socket)
(allow signal process-info* (target same-sandbox))
(allow process-info-listpids)
(allow file-read-data (literal "/"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""


def profile(readable: Sequence[Path], writable: Sequence[Path]) -> str:
    def under(paths: Sequence[Path]) -> str:
        return " ".join(f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)

    return (
        f"{GENERAL}(allow file-read* file-map-executable {under([*readable, *writable])})\n"
        f"(allow file-write* network-bind network-outbound {under(writable)})\n"
    )


def restrict(readable: Sequence[Path], writable: Sequence[Path]) -> None:
    reason = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(
        profile(readable, writable).encode(), ctypes.c_uint64(0), ctypes.byref(reason)
    ):
        raise OSError(f"sandbox_init: {reason.value!r}")
