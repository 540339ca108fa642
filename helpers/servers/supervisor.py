"""Runs a server for as long as its owner wants it: python supervisor.py OWNER_PID LEFTOVERS COMMAND...

The owner closes our standard input, or dies. Then the server and all that it started are killed, and what
matches the patterns in the JSON list LEFTOVERS is deleted. This is a script so that it imports no torch.
"""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import sys
import threading

import psutil


def keep(owner: psutil.Process, command: list[str]) -> int:
    released = threading.Event()

    def await_release() -> None:
        os.read(0, 1)
        released.set()

    threading.Thread(target=await_release, daemon=True).start()
    server = psutil.Popen(command, stdin=subprocess.DEVNULL)
    # Remembered as they appear, because the workers of a server that has crashed are no longer its children.
    family = {server}
    with contextlib.suppress(psutil.Error):
        # The pipe alone would not do: a forked child of the owner, such as a loader's worker, holds it open.
        while server.poll() is None and owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            family.update(server.children(recursive=True))
            if released.wait(0.5):
                break
    with contextlib.suppress(psutil.Error):
        server.suspend()  # So that it starts nothing between the listing and the killing.
        family.update(server.children(recursive=True))
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return server.wait()


def main() -> None:
    owner, leftovers, *command = sys.argv[1:]
    try:
        print(f"The server ended with code {keep(psutil.Process(int(owner)), command)}.", flush=True)
    finally:
        for path in (path for pattern in json.loads(leftovers) for path in glob.glob(pattern)):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                os.remove(path)


if __name__ == "__main__":
    main()
