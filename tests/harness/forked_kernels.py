"""Fork nbval's kernels from a server that has imported the large libraries once. Linux only."""

import os
import sys
import tempfile
from collections import defaultdict
from functools import cache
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
        job = (command[command.index("-f") :], cwd, dict(env), _address_for_ranks())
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


@cache
def _address_for_ranks():
    """This process's own fork server, which saves each kernel from starting one."""
    server = processes._servers[False]
    with tempfile.TemporaryDirectory() as scratch:
        process, pipe = processes.start(print, scratch=Path(scratch), name="first")
        with pipe:
            process.join()
    return {name: value for name, value in vars(server).items() if name.endswith(("address", "authkey"))}


class BorrowedServer(ForkServer):
    def __init__(self, address):
        super().__init__()
        vars(self).update(address, _forkserver_alive_fd=os.open(os.devnull, os.O_WRONLY))

    def ensure_running(self):
        pass


def _serve(pipe, arguments, cwd, env, address_for_ranks):
    from ipykernel.kernelapp import launch_new_instance

    os.setsid()  # Before Jupyter learns the id, since it signals the kernel's whole group.
    pipe.send(os.getpid())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    processes._servers[False] = BorrowedServer(address_for_ranks)
    sys.argv[1:] = arguments
    launch_new_instance()
