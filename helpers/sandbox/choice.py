"""Find the strongest sandbox that holds on this system, by trying each against a decoy."""

import contextlib
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from helpers.execution import processes
from helpers.sandbox import allowed
from helpers.sandbox.sandbox import Mechanism, Sandbox

START_SECONDS = 300
HELD = b"held"
SIGNALS = "signals to your other processes"


def unconfined(variables: Mapping[str, str] = {}) -> Sandbox:
    """Only the allow-list of environment variables, and a scratch home folder."""
    return Sandbox("none", allowed.environment() | dict(variables))


def choose_sandbox(
    also_readable: Sequence[Path] = (),
    variables: Mapping[str, str] = {},
    needed: Sequence[str] = (),
    preload: Sequence[str] = (),
) -> Sandbox:
    """Unconfined, if none holds. One counts only if the modules in `needed` load inside it."""
    plain = unconfined(variables)
    readable = tuple(dict.fromkeys([*allowed.readable(), *(path.absolute() for path in also_readable)]))
    candidates = (
        replace(plain, mechanism=m, readable=readable, gaps=gaps) for m, gaps in mechanisms().items()
    )
    return next((sandbox for sandbox in candidates if _holds(sandbox, needed, preload)), plain)


def mechanisms() -> dict[Mechanism, tuple[str, ...]]:
    """Those worth trying here, the strongest first, each with what it leaves open."""
    if sys.platform == "darwin":
        return {"seatbelt": ("connections to servers on this machine", "shared memory")}
    if sys.platform != "linux":
        return {}
    from helpers.sandbox import landlock

    version = landlock.VERSION
    signals = (SIGNALS,) * (version < landlock.SIGNALS_SINCE)
    network = "the network" if version < landlock.TCP_SINCE else "UDP, TCP in labs that start processes"
    gaps = (network, "Unix sockets", "shared memory", "changes to files' permissions")
    found: dict[Mechanism, tuple[str, ...]] = {"namespaces": signals}
    return found | ({"landlock": gaps + signals} if version >= landlock.FILES_SINCE else {})


def _holds(sandbox: Sandbox, needed: Sequence[str], preload: Sequence[str]) -> bool:
    with tempfile.TemporaryDirectory(prefix="course-") as scratch:
        (decoy := Path(scratch).resolve() / "decoy").write_text("intact")
        process, pipe = sandbox.start(_try_decoy, decoy, needed, scratch=Path(scratch), preload=preload)
        try:
            return pipe.poll(START_SECONDS) and pipe.recv_bytes() == HELD and decoy.read_text() == "intact"
        except (EOFError, OSError):
            return False
        finally:
            processes.end(process)
            pipe.close()


def _try_decoy(pipe: Connection, decoy: Path, needed: Sequence[str]) -> None:
    for module in needed:
        import_module(module)
    Path("own").write_text("writable")
    was_read = False
    with contextlib.suppress(OSError):
        was_read = bool(decoy.read_text())
    with contextlib.suppress(OSError):
        decoy.write_text("overwritten")
    pipe.send_bytes(b"read" if was_read else HELD)
