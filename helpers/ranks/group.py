"""The launcher: start the ranks, hand them work, and notice when they die or get stuck."""

import pickle
import shutil
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

from helpers.execution import processes
from helpers.execution.tracebacks import summarize
from helpers.execution.work_limit import WorkLimit, free_share_of_a_core
from helpers.ranks import worker
from helpers.ranks.errors import Position, RankError, RankTimeoutError, describe_positions
from helpers.ranks.output import Output
from helpers.ranks.serialization import pack

START_SECONDS = 180.0
POLL_SECONDS = 0.25
DEATH_NOTICE_SECONDS = 0.1
BUSY_SHARE_OF_A_CORE = 0.1
# This thread of gloo's spins on a message that nobody will receive, which is no progress.
SPINNING_THREAD = "gloo_tcp_loop"
MOST_RANKS = 64


class Ranks:
    """A group of live ranks. It can run one function after another, until one fails."""

    def __init__(self, world_size: int, backend: str = "gloo", *, labelled: bool = True) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="ranks-"))
        self._backend = backend
        self._output = Output(self._scratch, labelled)
        self._processes: list[BaseProcess] = []
        self._pipes: list[Connection] = []
        self.world_size = 0
        try:
            self.regroup(world_size)
        except BaseException:
            self.close()
            raise

    def regroup(self, world_size: int, *, patience: float = START_SECONDS) -> None:
        """Form a new process group. Only the processes that are lacking are started, and spare ones wait."""
        if not isinstance(world_size, int) or not 1 <= world_size <= MOST_RANKS:
            raise ValueError(f"world_size must be a whole number from 1 to {MOST_RANKS}, not {world_size!r}.")
        if self.world_size:
            self.run(worker.leave_group, timeout=START_SECONDS, patience=patience)
        for rank in range(len(self._processes), world_size):
            process, pipe = processes.start(worker.serve, rank, scratch=self._scratch, name=str(rank))
            self._processes.append(process)
            self._pipes.append(pipe)
            self._output.add_rank()
        self.world_size, folder = world_size, Path(tempfile.mkdtemp(dir=self._scratch))
        self.run(
            worker.join_group,
            world_size,
            self._backend,
            folder,
            timeout=START_SECONDS,
            patience=START_SECONDS,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for process in self._processes:
            processes.end(process)
        for pipe in self._pipes:
            pipe.close()
        self._processes, self._pipes = [], []
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(
        self, fn: Callable[..., Any], *args: Any, timeout: float, patience: float, by_work: bool = False
    ) -> list[Any]:
        """With `by_work`, the `timeout` is a `WorkLimit` on the busiest rank."""
        try:
            pickled = pack((fn, args))
        except Exception as error:
            raise RankError(
                f"The function cannot be sent to the ranks ({summarize(error)}). It takes along every "
                "global that it names: create open files, locks and generators inside it."
            ) from None
        try:
            for rank, pipe in enumerate(self._pipes[: self.world_size]):
                try:
                    pipe.send_bytes(pickled)
                except OSError:
                    raise self._death(rank) from None
            results = self._collect(timeout, patience, by_work)
        except BaseException:
            self._output.show_rest(stderr=False)
            self.close()
            raise
        self._output.show_rest(stderr=True)
        return results

    def _collect(self, timeout: float, patience: float, by_work: bool = False) -> list[Any]:
        results: dict[int, Any] = {}
        positions: list[Position | None] = [None] * self.world_size
        pipes = self._pipes[: self.world_size]
        activity, deadline = _Activity(self._processes[: self.world_size]), time.monotonic() + timeout
        limit = WorkLimit(timeout, lambda: activity.busy_seconds)
        is_late = limit.reached if by_work else lambda: time.monotonic() > deadline
        while waiting := [pipe for rank, pipe in enumerate(pipes) if rank not in results]:
            ready = wait(waiting, POLL_SECONDS)
            for rank in (rank for rank, pipe in enumerate(pipes) if pipe in ready):
                try:
                    kind, value = self._pipes[rank].recv()
                except (EOFError, OSError):
                    raise self._death(rank) from None
                if kind == "position":
                    positions[rank] = value
                elif kind == "returned":
                    results[rank] = pickle.loads(value)
                else:
                    raise self._failure(rank, *value)
            self._output.show_live()
            stalled = activity.is_stalled(positions, patience)
            if len(results) < len(positions) and (stalled or is_late()):
                raise _timeout(positions, results, stalled, patience if stalled else timeout)
        return [results[rank] for rank in sorted(results)]

    def _failure(self, rank: int, description: str, error: bytes) -> RankError:
        # When one rank dies, its peers raise about a closed connection. The death is the cause.
        dead = wait([process.sentinel for process in self._processes], DEATH_NOTICE_SECONDS)
        for other, process in enumerate(self._processes):
            if process.sentinel in dead:
                return self._death(other)
        return RankError(f"rank {rank} {description}", rank, pickle.loads(error))

    def _death(self, rank: int) -> RankError:
        self._processes[rank].join(2)
        lines = [f"rank {rank} {processes.describe_exit(self._processes[rank].exitcode)}"]
        lines += self._output.last_words(rank)
        if any("nbytes" in line or "size mismatch" in line for line in lines):
            lines.append("The ranks passed tensors of different sizes or dtypes to the same operation.")
        return RankError("\n  ".join(lines), rank)


class _Activity:
    """Tells a deadlock from a long computation: in a deadlock no rank moves, and none uses the CPU."""

    def __init__(self, members: list[BaseProcess]) -> None:
        self._members = members
        self._sampled = self._last_active = time.monotonic()
        self._cpu: list[float] = []
        self._positions: list[Position | None] = []
        self.busy_seconds = self._busy_when_last_active = 0.0
        """The processor time of whichever rank was the busiest."""

    def is_stalled(self, positions: list[Position | None], patience: float) -> bool:
        now = time.monotonic()
        if now - self._sampled >= 2 * POLL_SECONDS:
            cpu = [processes.cpu_seconds(member, SPINNING_THREAD) for member in self._members]
            most = max(abs(after - before) for before, after in zip(self._cpu or cpu, cpu, strict=True))
            self.busy_seconds += most
            is_active = most > BUSY_SHARE_OF_A_CORE * (now - self._sampled) or positions != self._positions
            if is_active or not self._cpu:
                self._last_active, self._busy_when_last_active = now, self.busy_seconds
            self._sampled, self._cpu, self._positions = now, cpu, list(positions)
        idle = self._sampled - self._last_active
        if idle <= patience:
            return False
        # On a very busy machine, a rank that works as hard as it can gets little of a core.
        free = free_share_of_a_core()
        used = (self.busy_seconds - self._busy_when_last_active) / idle
        return used < free / 3


def _timeout(
    positions: list[Position | None], returned: dict[int, Any], stalled: bool, limit: float
) -> RankError:
    heading = f"Deadlock, nothing moved for {limit:g} s" if stalled else f"Not finished after {limit:g} s"
    if stalled and any(at and at.call == "sleep" for at in positions):
        heading = f"Nothing moved for {limit:g} s (raise `patience` if that is intended)"
    waits = tuple(None if rank in returned or not at else at.call for rank, at in enumerate(positions))
    return RankTimeoutError(
        f"{heading}: {describe_positions(positions, set(returned))}", waits, stalled, returned
    )
