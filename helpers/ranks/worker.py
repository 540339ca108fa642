"""One rank, which runs each function that the launcher sends. The first ones make it join a group."""

import contextlib
import inspect
import os
import pickle
import random
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import psutil
import torch
import torch.distributed as dist

from helpers.execution.tracebacks import learner_lines, summarize
from helpers.ranks.serialization import unpack
from helpers.ranks.stack_position import position_of

REPORT_SECONDS = 0.25
FOLDER_VARIABLE = "COURSE_RANKS_FOLDER"


def loopback_interface() -> str:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, found in interfaces if any(a.address == "127.0.0.1" for a in found)), "lo")


def shared_folder() -> Path:
    """On a rank: a folder that all ranks see, and that is removed when they end, even if they are killed."""
    return Path(os.environ[FOLDER_VARIABLE])


def serve(pipe: Connection, rank: int) -> None:
    sending, is_working = threading.Lock(), threading.Event()

    def send(kind: str, value: object = None) -> None:
        with sending:
            pipe.send((kind, value))

    try:
        _prepare(rank)
        threading.Thread(target=_report_position, args=(send, is_working), daemon=True).start()
        while True:
            job = pipe.recv_bytes()
            is_working.set()
            fn, args = unpack(job)
            result = fn(*(args or _arguments_wanted(fn)))
            is_working.clear()
            sys.stdout.flush()
            send("returned", _pack_result(result))
    except BaseException as error:
        sys.stdout.flush()
        what = (
            f"exited with code {error.code}"
            if isinstance(error, SystemExit)
            else f"raised {summarize(error)}"
        )
        send("raised", ("\n  ".join([what, *learner_lines(error)]), _pack_error(error)))
        # Leaving now would make the other ranks fail too, and hide which one was first.
        threading.Event().wait()


def _prepare(rank: int) -> None:
    torch.set_num_threads(1)
    # Forked ranks would otherwise draw identical numbers, unlike the processes of a real job.
    torch.default_generator.seed()
    np.random.seed()
    random.seed()
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback_interface()


def join_group(world_size: int, backend: str, folder: Path) -> None:
    rank = int(os.environ["RANK"])
    os.environ.update({"WORLD_SIZE": str(world_size), FOLDER_VARIABLE: str(folder)})
    if backend == "nccl":
        torch.cuda.set_device(rank)
    store = dist.FileStore(str(folder / "store"), world_size)
    dist.init_process_group(backend, store=store, rank=rank, world_size=world_size)


def leave_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _arguments_wanted(fn: Callable[..., Any]) -> tuple[int, ...]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:
        return ()
    required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return tuple(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE")[: len(required)])


def _pack_result(result: object) -> bytes:
    try:
        return cloudpickle.dumps(result)
    except Exception as error:
        raise TypeError(
            f"its result cannot be sent back ({summarize(error)}). Return tensors, numbers or a state_dict."
        ) from None


def _pack_error(error: BaseException) -> bytes:
    try:
        pickled = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:
        return pickle.dumps(None)
    return pickled


def _report_position(send: Callable[[str, object], None], is_working: threading.Event) -> None:
    main = threading.main_thread().ident or 0
    with contextlib.suppress(OSError):
        while is_working.wait():
            time.sleep(REPORT_SECONDS)
            send("position", position_of(main))
