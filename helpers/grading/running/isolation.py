"""Keep a check and the learner's session from affecting each other."""

import ctypes
import random
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TypeVar
from unittest import mock

import numpy as np
import torch

from helpers.execution.tracebacks import is_learners, quote_line
from helpers.execution.work_limit import WorkLimit, machine_is_quiet
from helpers.grading.running.answer import Cancelled

T = TypeVar("T")
CANCEL_ATTEMPTS = 100
SYNCHRONIZE, EXIT_MILLISECONDS = 0x100000, 5000

if sys.platform == "win32":
    import _winapi

    _OPEN_THREAD = ctypes.WinDLL("kernel32").OpenThread


@contextmanager
def session_preserved(multithreaded: bool) -> Iterator[None]:
    """Start from PyTorch's defaults, and put back what is global to the process."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.callback(torch.set_anomaly_enabled, torch.is_anomaly_enabled())
        # In torch 2.11, a failed export leaves one of these behind, and it breaks later graphs.
        restore.enter_context(mock.patch.dict(torch.nn.modules.module._global_buffer_registration_hooks))
        # A kernel's `breakpoint()` does nothing unless JupyterLab's or VS Code's debugger is switched on.
        if (debugpy := sys.modules.get("debugpy")) and not debugpy.is_client_connected():
            restore.enter_context(mock.patch.object(sys, "breakpointhook", sys.__breakpointhook__))
        torch.set_default_dtype(torch.float32)
        torch.set_anomaly_enabled(False)
        # OpenMP's threads spin while they wait for each other, which on a busy machine is most of the time.
        if not (multithreaded and machine_is_quiet()):
            torch.set_num_threads(1)
        yield


@contextmanager
def quiet() -> Iterator[None]:
    """Wrong answers set off PyTorch's warnings, which would bury the feedback."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def in_fresh_thread(action: Callable[[], T], seconds: float) -> T:
    """Raises TimeoutError after `seconds` of work, with the learner's line. A debugger stops the count.

    Grad mode, inference mode, autocast and the default device belong to a thread. A new thread starts
    with the defaults, and takes with it whatever the answer changes.
    """
    returned: list[T] = []
    raised: list[BaseException] = []
    finished = threading.Event()

    def work() -> None:
        try:
            returned.append(action())
        except BaseException as error:
            raised.append(error)
        finally:
            finished.set()

    _keep_device_guard_alive()
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        limit = WorkLimit(seconds, lambda: time.process_time() - time.thread_time())
        while not finished.wait(0.1):  # Short waits, because Windows cannot interrupt a long one.
            if _is_in_debugger(thread):
                limit.excuse()
            elif limit.reached() and not finished.is_set():
                raise TimeoutError(*_learner_lines(thread))
    finally:
        _cancel(thread, finished)
        if finished.is_set():
            _await_native_exit(thread)
    if raised:
        raise raised[0]
    return returned[0]


def _is_in_debugger(thread: threading.Thread) -> bool:
    """At a prompt of `pdb` or its relatives, or at a breakpoint of JupyterLab's or VS Code's debugger."""
    return any(frame.f_code.co_name in ("interaction", "do_wait_suspend") for frame, _ in _stack(thread))


def _learner_lines(thread: threading.Thread) -> list[str]:
    return [quote_line(f, line) for f, line in _stack(thread) if is_learners(f.f_code.co_filename)][:1]


def _stack(thread: threading.Thread) -> list[tuple[FrameType, int]]:
    innermost = sys._current_frames().get(thread.ident or 0)
    return [(frame, line or 0) for frame, line in traceback.walk_stack(innermost)] if innermost else []


def _keep_device_guard_alive() -> None:
    """With no GPU, the first thread to make a fake tensor installs a stand-in for CUDA's device guard.

    In torch 2.11 the stand-in is freed with that thread, and the next `torch.compile` is a segfault.
    """
    if torch.__version__ < "2.14" and threading.current_thread() is threading.main_thread():
        torch._C._ensureCUDADeviceGuardSet()


def _cancel(thread: threading.Thread, finished: threading.Event) -> None:
    """More than one attempt, because a bare `except:` swallows the first."""
    for _ in range(CANCEL_ATTEMPTS):
        if finished.is_set() or not thread.is_alive():
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Cancelled)
        )
        finished.wait(0.02)


def _await_native_exit(thread: threading.Thread) -> None:
    """On Windows, a thread frees PyTorch's thread-locals after `join` has returned, under the loader's lock.

    That may need the GIL. Starting the next thread takes the two in the other order, which is a deadlock.
    """
    if sys.platform == "win32" and (handle := _OPEN_THREAD(SYNCHRONIZE, False, thread.native_id)):
        _winapi.WaitForSingleObject(handle, EXIT_MILLISECONDS)
        _winapi.CloseHandle(handle)


@contextmanager
def without_callers_modes() -> Iterator[None]:
    """For the engine's own arithmetic, which stays in the caller's thread."""
    with torch._C.DisableTorchFunction(), torch.autocast("cpu", enabled=False):
        yield
