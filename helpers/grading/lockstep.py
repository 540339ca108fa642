"""See a hang before it happens: the ranks compare each collective, and make it only if they agree."""

import inspect
import traceback
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.execution.tracebacks import is_learners, quote_line
from helpers.grading.running.answer import Answer, require

# The operations whose tensors must be alike on all ranks, and the argument that holds them.
ALIKE = {"allreduce": 0, "broadcast": 0, "reduce": 0, "allgather": 1, "allgather_base": 1}
PUBLIC_NAMES = {"allreduce": "all_reduce", "allgather": "all_gather"}


@dataclass(frozen=True)
class _Move:
    what: str
    where: str = ""


class _OutOfStep(BaseException):
    """Takes every rank out of the answer, past any `except Exception`."""


class _Lockstep(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.disagreement: list[Any] = []

    def agree_on(self, move: _Move) -> bool:
        if not self.disagreement:
            # A checksum first, because gathering an object takes two rounds of messages.
            sums = [torch.tensor(0) for _ in range(dist.get_world_size())]
            dist.all_gather(sums, torch.tensor(zlib.crc32(move.what.encode())))
            if len({int(checksum) for checksum in sums}) > 1:
                self.disagreement = [None] * len(sums)
                dist.all_gather_object(self.disagreement, move)
        return not self.disagreement

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == "c10d" and not func.__name__.startswith(("send", "recv")):
            named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False))
            is_everyone = dist.ProcessGroup.unbox(named["process_group"]).size() == dist.get_world_size()
            if is_everyone and not self.agree_on(_Move(_describe(func, args, named), _learners_line())):
                raise _OutOfStep
        return func(*args, **(kwargs or {}))


def _describe(func: Any, args: Any, named: dict[str, Any]) -> str:
    name = func.__name__.partition(".")[0].strip("_")
    words = [PUBLIC_NAMES.get(name, name)]
    if name in ALIKE:
        tensors = [leaf for leaf in tree_leaves(args[ALIKE[name]]) if isinstance(leaf, Tensor)]
        words += [f"of {tensor.numel()} × {str(tensor.dtype).removeprefix('torch.')}" for tensor in tensors]
    if "root_rank" in named:
        words.append(f"with rank {named['root_rank']} as its root")
    return " ".join(words)


def _learners_line() -> str:
    stack = traceback.walk_stack(inspect.currentframe())
    return next((f", at {quote_line(f, line)}" for f, line in stack if is_learners(f.f_code.co_filename)), "")


def in_lockstep(
    answer: Answer, mistake: str, message: str, *args: Any, errors: tuple[type[Exception], ...] = ()
) -> Any:
    """Call the answer on every rank. Where the ranks' collectives would not match, end the case at once.

    An exception in `errors` comes back as from `Answer.catching`. Sends, receives and the collectives of
    smaller groups are not compared, so a hang among those is left to the runner's time limit.
    """
    function: Callable[..., Any] = answer.function

    def watched(*arguments: Any) -> Any:
        lockstep, result, raised = _Lockstep(), None, None
        try:
            with lockstep:
                result = function(*arguments)
        except _OutOfStep:
            pass
        except errors as error:
            raised = error
        lockstep.agree_on(
            _Move(
                "no further call, having left your function",
                f", with {type(raised).__name__}" if raised else "",
            )
        )
        ranks: dict[str, list[str]] = {}
        for rank, move in enumerate(lockstep.disagreement):
            ranks.setdefault(move.what + move.where, []).append(f"rank {rank}")
        require(not ranks, mistake, message, "\n  ".join(f"{', '.join(r)}: {m}" for m, r in ranks.items()))
        if raised:
            raise raised
        return result

    answer.function = watched
    try:
        return answer.catching(errors, *args)
    finally:
        answer.function = function
