"""Settings that make the processes of a test run cheaper, and change no result."""

import os
from pathlib import Path

from helpers.execution.processes import avoid_preemption

STARTUP = str(Path(__file__).parent / "startup")
MIB = 2**20
# By default glibc returns each large tensor's memory at once, and then pays a page fault for every 4 KiB.
MALLOC = {"mmap_threshold": 32 * MIB, "trim_threshold": 256 * MIB, "top_pad": 16 * MIB, "hugetlb": 1}


def speed_up_children():
    avoid_preemption()
    os.environ.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{k}={v}" for k, v in MALLOC.items()))
    if STARTUP not in (path := os.environ.get("PYTHONPATH", "")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, path]))
