"""Fork nbval's kernels from a server that has imported the large libraries once. Linux only."""

import os
import sys
import tempfile
from collections import defaultdict
from multiprocessing.forkserver import ForkServer
from pathlib import Path
from unittest import mock

from helpers.execution import processes

LIBRARIES = ["torch", "torch._dynamo", "torchvision", "matplotlib.figure", "ipykernel.kernelapp"]
OWN_SERVER = {"_servers": defaultdict(ForkServer), "PRELOADED": ["helpers.execution.pause_gc", *LIBRARIES]}


def forking():
    """Inside this block, a kernel that Jupyter launches is forked."""
    return mock.patch("jupyter_client.provisioning.local_provisioner.launch_kernel", ForkedKernel)


class ForkedKernel:
    """The part of `Popen` that Jupyter uses."""

    stdin = stdout = stderr = None

    def __init__(self, command, cwd, env, **_):
        self._output = tempfile.TemporaryDirectory()
        job = (command[command.index("-f") :], cwd, dict(env))
        with mock.patch.multiple(processes, **OWN_SERVER):
            self._process, pipe = processes.start(
                _serve, *job, scratch=Path(self._output.name), name="kernel"
            )
        with pipe:
            self.pid = pipe.recv()

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        self._output.cleanup()
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def _serve(pipe, arguments, cwd, env):
    from ipykernel.kernelapp import launch_new_instance

    os.setsid()  # Before Jupyter learns the id, since it signals the kernel's whole group.
    pipe.send(os.getpid())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    launch_new_instance()
