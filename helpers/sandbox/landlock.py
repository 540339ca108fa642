"""Linux: the kernel's own list of allowed paths, which works where namespaces are forbidden."""

from collections.abc import Sequence
from pathlib import Path

from py_landlock import AccessFs, Landlock, LandlockError, get_abi_version

FILES_SINCE, TCP_SINCE, SIGNALS_SINCE = 3, 4, 6
"""Versions of Landlock. Before the third, any file can still be truncated."""
READ = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
ALL = ~AccessFs(0) & ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK)
OF_A_FILE = (
    AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.EXECUTE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
)


def _version() -> int:
    try:
        return get_abi_version()
    except (LandlockError, OSError):
        return 0


VERSION = _version()
"""Asked at import, so that a fork server looks for the C library once, for all its children."""


def restrict(readable: Sequence[Path], writable: Sequence[Path], *, tcp: bool) -> None:
    """Also keeps signals inside, where the kernel can. Applies to this thread and to what it starts."""
    rules = Landlock(strict=False)
    for paths, access in ((readable, READ), (writable, ALL)):
        for path in paths:
            rules.add_path_rule(path, access=access if path.is_dir() else access & OF_A_FILE)
    (rules.allow_all_network() if tcp else rules).apply()
