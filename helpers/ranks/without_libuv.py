"""Run a rank's script as Python would, but with stores that do not use libuv.

PyTorch for Windows is built without that library, and torchrun ignores USE_LIBUV=0 (pytorch#148283).
"""

import os
import runpy
import sys
from functools import partialmethod
from pathlib import Path

import torch.distributed as dist


def is_needed() -> bool:
    return os.environ.get("USE_LIBUV", "0" if sys.platform == "win32" else "1") == "0"


def switch_off() -> None:
    dist.TCPStore.__init__ = partialmethod(dist.TCPStore.__init__, use_libuv=False)  # type: ignore[method-assign, assignment]


if __name__ == "__main__":
    switch_off()
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
        runpy.run_path(sys.argv[0], run_name="__main__")
