"""Two ways for a lesson to show something that nbval could not compare as it stands."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

MEASURED = "[measured]"
TERMINAL_STYLE = re.compile(r"\x1b\[[\d;]*m")


def measured(label: str, value: object) -> None:
    """Print a figure that depends on the machine. nbval compares the label, but not the value."""
    lines = str(value).splitlines()
    shown = "".join(f"\n  | {line}" for line in lines) if len(lines) > 1 else f" {''.join(lines)}"
    print(f"{MEASURED} {label}:{shown}")


@contextmanager
def must_raise(kind: type[BaseException], match: str = "") -> Iterator[None]:
    """Show the error that the block raises on purpose, and fail if it raises none.

    The message must match the regular expression `match`. Its wording varies between releases of
    PyTorch, so it is printed as a measured value.
    """
    try:
        yield
    except kind as error:
        if not re.search(match, str(error)):
            raise
        first, second, *_ = [*TERMINAL_STYLE.sub("", str(error)).strip().splitlines(), "", ""]
        continues = first.endswith(":") and not second.strip().startswith('File "')
        measured(type(error).__name__, f"{first} {second.strip()}" if continues else first)
    else:
        raise AssertionError(f"This block should have raised {kind.__name__}, but it ran without error.")
