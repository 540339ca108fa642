"""Where a case runs: in a fresh thread, in another process, or on real ranks."""

import faulthandler
import inspect
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import torch
import torch.distributed as dist

from helpers.execution import processes
from helpers.execution.tracebacks import learner_lines_in_dump
from helpers.grading.exercise import Case, Exercise
from helpers.grading.result import Cause
from helpers.grading.running import spare_ranks
from helpers.grading.running.answer import Implementation, run_case
from helpers.grading.running.isolation import in_fresh_thread, quiet
from helpers.grading.running.outcome import Outcome
from helpers.grading.values.return_types import ValueType
from helpers.ranks import RankError, Ranks, RankTimeoutError

PATIENCE_SECONDS = 2.5
TRUSTED_SECONDS = 300.0
ALL_WAITING = {
    "send": Cause("all_send_first", "Every rank is inside `send`, which waits for a `recv` that none posts."),
    "recv": Cause("all_receive_first", "Every rank is inside `recv`, and so no rank ever gets to send."),
}
ONE_LEFT_EARLY = Cause(
    "unmatched_call",
    "Deadlock: some ranks have returned, while others wait for a call that those never made. Each "
    "collective needs every rank, and each `send` needs its `recv`.",
)
DEADLOCK = Cause(
    "deadlock", "Deadlock: every rank waits, and none moves. The ranks' calls must match, in the same order."
)
UNEQUAL_SIZES = Cause(
    "unequal_sizes",
    "A message does not fit the tensor that receives it. The two need the same size and dtype, and messages "
    "arrive in the order in which they were sent.",
)


class CaseRunner:
    """Runs the cases of one check, and keeps their ranks alive until the check ends."""

    def __init__(self, exercise: Exercise, seed: int) -> None:
        self._exercise = exercise
        self._seed = seed
        self._groups: dict[bool, Ranks] = {}
        """An answer gets ranks of its own, so that a message it leaves in flight reaches no trusted code."""
        self._spare: dict[bool, Ranks] = {}
        self._shares_ranks = any(case.ranks for case in exercise.cases) and spare_ranks.are_worth_keeping()

    def __enter__(self) -> Self:
        if self._shares_ranks:
            self._spare = spare_ranks.take()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shares_ranks:
            return spare_ranks.keep(self._spare | self._groups)
        for group in self._groups.values():
            group.close()

    def implementation(self, function: Callable[..., Any], trusted: bool) -> Implementation:
        exercise, parameters = self._exercise, []
        with suppress(ValueError):  # A built-in function may have no signature.
            parameters = list(inspect.signature(exercise.reference).parameters)
        return Implementation(function, trusted, exercise.barred, exercise.mutates, exercise.name, parameters)

    def run(
        self,
        case: Case,
        implementation: Implementation,
        return_types: Sequence[ValueType],
        seconds: float = TRUSTED_SECONDS,
    ) -> Outcome:
        exercise = self._exercise
        is_reference = implementation.trusted and implementation.function is exercise.reference
        if case.ranks:
            return self._on_ranks(case, implementation, return_types, seconds)
        if exercise.isolated:
            return self._in_child(case, implementation, return_types, seconds)
        try:
            with nullcontext() if is_reference else quiet(), implementation.prepared():
                return in_fresh_thread(
                    lambda: run_case(case.scenario, implementation, return_types, self._seed), seconds
                )
        except TimeoutError as error:
            return _timed_out(seconds, error.args)

    def _group_of(self, world_size: int, trusted: bool) -> Ranks:
        if (group := self._groups.get(trusted)) and group.world_size == world_size:
            return group
        if group := group or self._spare.pop(trusted, None):
            try:
                group.regroup(world_size, patience=PATIENCE_SECONDS)
            except RankError:  # An operation that the answer never waited for keeps the old group alive.
                group = None
        self._groups[trusted] = group or Ranks(world_size, labelled=not self._exercise.isolated)
        return _warmed_up(self._groups[trusted])

    def _in_child(
        self, case: Case, implementation: Implementation, return_types: Sequence[ValueType], seconds: float
    ) -> Outcome:
        key = implementation.trusted
        group = self._group_of(1, key)
        with tempfile.TemporaryDirectory() as folder:
            stack = Path(folder) / "stack"
            job = (case.scenario, implementation, return_types, self._seed, stack)
            try:
                return group.run(_run_in_child, *job, timeout=seconds, patience=seconds, by_work=True)[0]
            except RankTimeoutError:
                self._groups.pop(key).close()
                return _timed_out(seconds)
            except RankError as error:
                self._groups.pop(key).close()
                return _child_died(error, stack.read_text(errors="replace") if stack.exists() else "")

    def _on_ranks(
        self, case: Case, implementation: Implementation, return_types: Sequence[ValueType], seconds: float
    ) -> Outcome:
        group = self._group_of(case.ranks, implementation.trusted)
        patience = seconds if implementation.trusted else PATIENCE_SECONDS
        job = (case.scenario, implementation, return_types, self._seed)
        try:
            outcomes = group.run(_run_on_rank, *job, timeout=seconds, patience=patience, by_work=True)
        except RankError as error:
            del self._groups[implementation.trusted]
            return _failed_launch(error)
        if violation := _first_violation(dict(enumerate(outcomes))):
            return violation
        observed = {f"on rank {rank}": outcome.value for rank, outcome in enumerate(outcomes)}
        cause = next((outcome.cause for outcome in outcomes if outcome.cause), None)
        return replace(outcomes[0], value=observed, cause=cause, judged=any(o.judged for o in outcomes))


def _timed_out(seconds: float, lines: Sequence[str] = ()) -> Outcome:
    where = [*lines, f"still running after {round(seconds, 1):g} s"]
    return Outcome("timed_out", detail="\n".join(f"  {line}" for line in where))


def _warmed_up(group: Ranks) -> Ranks:
    group.run(_prepare_rank, timeout=TRUSTED_SECONDS, patience=TRUSTED_SECONDS, by_work=True)
    return group


def _prepare_rank() -> None:
    # Probes and optimizers import Dynamo. On a spawned rank, that could use up the answer's time limit.
    import_module("torch._dynamo")
    processes.avoid_preemption()
    # An earlier answer on this rank may have changed these.
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)


def _run_in_child(
    scenario: Callable[..., Any],
    implementation: Implementation,
    return_types: Sequence[ValueType],
    seed: int,
    stack: Path,
) -> Outcome:
    with quiet(), implementation.prepared(), stack.open("w") as file:
        faulthandler.enable(file, all_threads=False)
        try:
            return run_case(scenario, implementation, return_types, seed)
        finally:
            faulthandler.disable()


def _child_died(error: RankError, stack: str) -> Outcome:
    first, *rest = str(error).replace("rank 0", "its process", 1).splitlines()
    first = first.replace("the ranks", "a process of its own")
    if "SIGSEGV" in first or "SIGBUS" in first:
        first += ": it read or wrote memory that was not its own"
    lines = [*learner_lines_in_dump(stack), first, *map(str.strip, rest)]
    return Outcome("raised", first, detail="\n".join(f"  {line}" for line in lines))


class _StopAllRanksError(Exception):
    """A rank that left the answer halfway must not keep its peers waiting."""


def _run_on_rank(
    scenario: Callable[..., Any], implementation: Implementation, return_types: Sequence[ValueType], seed: int
) -> Outcome:
    with quiet(), implementation.prepared():
        outcome = run_case(scenario, implementation, return_types, seed * 101 + dist.get_rank())
    if outcome.kind not in ("observed", "violated"):
        raise _StopAllRanksError(outcome)
    return outcome


def _first_violation(outcomes: dict[int, Outcome]) -> Outcome | None:
    for rank, outcome in sorted(outcomes.items()):
        if outcome.kind != "observed":
            is_shared = sum(other.cause == outcome.cause for other in outcomes.values()) > 1
            if is_shared and not outcome.detail:
                return outcome
            return replace(outcome, detail=f"  on rank {rank}\n{outcome.detail}".rstrip())
    return None


def _failed_launch(error: RankError) -> Outcome:
    detail = "\n".join(f"  {line.strip()}" for line in str(error).splitlines())
    if isinstance(error.original, _StopAllRanksError):
        outcome: Outcome = error.original.args[0]
        return replace(outcome, detail=outcome.detail and f"  on rank {error.rank}\n{outcome.detail}")
    if not isinstance(error, RankTimeoutError):
        return Outcome("raised", cause=UNEQUAL_SIZES if "different sizes" in detail else None, detail=detail)
    # A rank that broke a rule left the case early, and that is why the others wait.
    if violation := _first_violation(error.returned):
        return violation
    if not error.stalled:
        return Outcome("timed_out", detail=detail)
    cause = ONE_LEFT_EARLY if None in error.waits else DEADLOCK
    if len(set(error.waits)) == 1:
        cause = ALL_WAITING.get(error.waits[0] or "", cause)
    return Outcome("timed_out", cause=cause, detail=detail)
