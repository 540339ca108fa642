"""Count what one rank holds and sends, with the same result on every run."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.nn import Parameter
from torch.utils._pytree import tree_leaves, tree_map_only

from helpers.grading.memory import LiveBytes
from helpers.grading.probes import Message


class RankBytes(LiveBytes):
    """`LiveBytes` for a rank. A DTensor counts as its local part, and a storage as its present size.

    Gloo's threads let go of a collective's tensors a moment after it ends, which would make the count a
    race. So each collective runs to its end at once, on copies that are not counted.
    """

    def __init__(self, held: Iterable[Tensor] = ()) -> None:
        super().__init__(t._local_tensor if isinstance(t, DTensor) else t for t in held)

    def __getstate__(self) -> dict[str, Any]:
        """A rank can return its record, for `show_memory`. The storages stay behind."""
        return self.__dict__ | {"_sizes": {}}

    @property
    def now(self) -> int:
        # FSDP frees a gathered weight by resizing its storage to nothing.
        return sum(storage.nbytes() for alive in list(self._sizes) if (storage := alive()) is not None)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if DTensor in types:
            return NotImplemented  # DTensor comes back with the operators on its local tensors.
        if func.namespace == "c10d" and not func.__name__.startswith(("send", "recv", "barrier")):
            return _on_copies(func, args, kwargs or {})
        result = func(*args, **(kwargs or {}))
        is_view = func.is_view and "lift_fresh" not in func.__name__
        # DTensor works out shapes on fake tensors, which like those on "meta" have no data.
        if is_view or not any(
            type(leaf) in (Tensor, Parameter) and not leaf.is_meta for leaf in tree_leaves(result)
        ):
            return result
        self._record(func, [*args, *(kwargs or {}).values()], [result])
        return result


def _on_copies(collective: Any, args: Any, kwargs: Any) -> Any:
    copies = tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), args)
    result = collective(*copies, **kwargs)
    *outputs, work = result if isinstance(result, tuple) else (result,)
    if work is not None:
        torch.distributed.Work.unbox(work).wait()
    # Every collective writes to its first argument, and to no other.
    for tensor, copy in zip(tree_leaves(args[0]), tree_leaves(copies[0]), strict=True):
        tensor.data.copy_(copy)
    return (args[0], work) if outputs else work


def bytes_sent(messages: Iterable[Message], world_size: int) -> int:
    """What one rank sends for these messages, if the collectives run as rings."""
    others, total = world_size - 1, 0.0
    for message in messages:
        name = message.operation.replace("_", "")
        if name.startswith("allreduce"):
            total += 2 * message.bytes * others / world_size
        elif name.startswith("reducescatter"):  # Its size is that of the one share that it returns.
            total += message.bytes * others
        elif name == "send":
            total += message.bytes
        elif not name.startswith(("recv", "barrier")):
            total += message.bytes * others / world_size
    return round(total)
