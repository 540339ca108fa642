"""Make the races round a non-blocking send, receive or all-reduce come out the same way every time.

A result arrives at `wait()` and never sooner, so an answer that would work only by luck fails reliably.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.grading.running.answer import Answer, require

# Kept for the life of the rank, because gloo cancels a transfer whose request is dropped.
_ledgers: list["Ledger"] = []


class _Request:
    def __init__(self, ledger: "Ledger", work: Any, targets: list[Tensor], arriving: list[Tensor]) -> None:
        self._ledger, self._work, self._arriving = ledger, work, arriving
        self.targets = targets
        self.settled = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def wait(self, *args: Any, **kwargs: Any) -> bool:
        _ledgers[-1].waits += 1
        _ledgers[-1].stale_waits += self._ledger is not _ledgers[-1]
        return self._settle(*args, **kwargs)

    def is_completed(self) -> bool:
        return self.settled or (self._work.is_completed() and self._settle())

    def get_future(self) -> torch.futures.Future:
        self._settle()
        future: torch.futures.Future = torch.futures.Future()
        future.set_result(self.targets)
        return future

    def _settle(self, *args: Any, **kwargs: Any) -> bool:
        self._work.wait(*args, **kwargs)
        if not self.settled:
            self.settled = True
            for target, result in zip(self.targets, self._arriving, strict=True):
                target.data.copy_(result)
        return True


class Ledger(TorchDispatchMode):
    """The requests that an answer started, and how it treated them."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: list[_Request] = []
        self.waits = self.stale_waits = 0
        self.used_too_early = False

    def deferring(self, start: Callable[..., Any], *, writes: bool) -> Callable[..., _Request]:
        def deferred(group: Any, tensors: Tensor | list[Tensor], *args: Any, **kwargs: Any) -> _Request:
            targets = tree_leaves(tensors) if writes else []
            # The same strides, so that PyTorch refuses what it would have refused.
            arriving = [t.new_empty_strided(t.shape, t.stride()).copy_(t.detach()) for t in targets]
            work = start(group, arriving if writes else tensors, *args, **kwargs)
            self.requests.append(_Request(self, work, targets, arriving))
            return self.requests[-1]

        return deferred

    def counting(self, wait: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*args: Any) -> Any:
            self.waits += 1
            return wait(*args)

        return counted

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        pending = {t.data_ptr() for r in self.requests if not r.settled for t in r.targets if t.numel()}
        if pending and not func.is_view:
            used = (leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor) and not leaf.is_sparse)
            self.used_too_early |= any(tensor.data_ptr() in pending for tensor in used)
        return func(*args, **(kwargs or {}))


@contextmanager
def strict_requests(answer: Answer) -> Iterator[Ledger]:
    _ledgers.append(ledger := Ledger())
    with ExitStack() as stack:
        for name in ("send", "recv", "allreduce"):
            deferred = ledger.deferring(getattr(dist.ProcessGroup, name), writes=name != "send")
            stack.enter_context(mock.patch.object(dist.ProcessGroup, name, deferred))
        stack.enter_context(mock.patch.object(torch._C.Future, "wait", ledger.counting(torch._C.Future.wait)))
        stack.enter_context(ledger)
        yield ledger
    unsettled = [request for request in ledger.requests if not request.settled]
    message = (
        "You start a transfer that does not block, and never `wait()` for it. Keep every request, and wait."
    )
    require(not unsettled, "never_waits", message)
    if ledger.used_too_early:
        answer.suspect(
            "waits_too_late", "You use a tensor while its transfer is still under way. `wait()` first."
        )
