"""Start torchrun's agents from a notebook: on loopback alone, and with no process left behind."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil
import torch.distributed as dist

from helpers.ranks import without_libuv


def loopback_store(*, multi_tenant: bool = False) -> dist.TCPStore:
    """A store's server on a free port. Left to make its own socket, it would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    return dist.TCPStore(
        "127.0.0.1",
        listener.getsockname()[1],
        is_master=True,
        master_listen_fd=listener.detach(),
        multi_tenant=multi_tenant,
        use_libuv=not without_libuv.is_needed(),
    )


def run_side_by_side(
    commands: Sequence[Sequence[str]], folder: Path, settings: Mapping[str, str], timeout: float = 300.0
) -> list[subprocess.CompletedProcess[str]]:
    """Run the commands at once in `folder`, with `settings` added to the environment, until all have ended.

    After `timeout` seconds or an interrupt, they are killed, with all that they started.
    """
    # Under Jupyter, Python 3.13 would put colour codes into the tracebacks that callers search.
    environment = {**os.environ, "PYTHON_COLORS": "0", **settings}
    deadline, running = time.monotonic() + timeout, []
    with contextlib.ExitStack() as stack:
        for command in commands:
            # Files, because a full pipe would block one command while we wait for another.
            out, err = (stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) for _ in range(2))
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
            stack.callback(_end, process)
            running.append((process, out, err))
        for process, _, _ in running:
            process.wait(max(deadline - time.monotonic(), 0))
        for _, out, err in running:
            out.seek(0)
            err.seek(0)
        return [subprocess.CompletedProcess(p.args, p.returncode, o.read(), e.read()) for p, o, e in running]


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                member.kill()
    process.wait()
