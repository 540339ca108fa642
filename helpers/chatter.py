"""Hold back what exporters and their runtimes write to stderr, so that a lesson can show what matters."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from helpers.lesson_output import TERMINAL_STYLE

STDERR = 2


@contextmanager
def held_back() -> Iterator[list[str]]:
    """Yields a list that, once the block ends, holds each warning, then each line meant for stderr.

    That includes log messages, and what C++ code writes. Exceptions pass through.
    """
    messages: list[str] = []
    written: list[str] = []

    def keep(text: str) -> int:
        written.append(text)
        return len(text)

    sys.stderr.flush()
    with tempfile.TemporaryFile() as native, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            # Log handlers hold on to the stream, so to replace `sys.stderr` would miss them.
            with patch.object(sys.stderr, "write", keep), ExitStack() as restore:
                original = os.dup(STDERR)
                restore.callback(os.close, original)
                restore.callback(os.dup2, original, STDERR)
                os.dup2(native.fileno(), STDERR)
                yield messages
        finally:
            native.seek(0)
            text = TERMINAL_STYLE.sub("", f"{''.join(written)}\n{native.read().decode(errors='replace')}")
            messages += [str(warning.message) for warning in caught]
            messages += [line for line in text.splitlines() if line.strip()]
