"""Writing that cannot leave half a file behind."""

import os
import time
import uuid
from pathlib import Path

PAUSES_SECONDS = (0.02, 0.08, 0.2, 0.5)


class FileInUseError(PermissionError):
    pass


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows cannot replace an open file. A virus scanner lets go of it in a moment, and Excel does not."""
    for pause in (*PAUSES_SECONDS, 0):
        try:
            return os.replace(draft, path)
        except PermissionError:
            time.sleep(pause)
    raise FileInUseError(
        f"{path} is open in another program, or is read-only. Close it, and run this again: nothing was lost."
    )
