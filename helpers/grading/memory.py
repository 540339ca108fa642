"""Count the bytes that tensors hold, operator by operator, on any device and with no clock."""

import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode

from helpers.device.placement import tensors_in


class LiveBytes(TorchDispatchMode):
    """Follows each storage that an operator creates inside the block, until it is freed.

    The storages of `held`, such as a model's parameters, count from the start. Scratch memory that a kernel
    allocates and frees within one operator is not seen.
    """

    def __init__(self, held: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self.timeline: list[tuple[str, int]] = []
        """Each operator's name, and the bytes alive just after it."""
        self.marks: list[tuple[str, int]] = []
        """Each label given to `mark`, and the length of the timeline at that moment."""
        self._sizes: dict[weakref.ref[UntypedStorage], int] = {}
        for storage in _storages(held):
            self._follow(storage)
        self.peak = self.now
        self._last_operator = ""

    @property
    def now(self) -> int:
        return sum(self._sizes.values())

    def _follow(self, storage: UntypedStorage) -> None:
        self._sizes[weakref.ref(storage, self._sizes.pop)] = storage.nbytes()

    def mark(self, label: str) -> None:
        """Name the phase that begins here."""
        self.marks.append((label, len(self.timeline)))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self._record(func, [*args, *(kwargs or {}).values()], [result])
        return result

    def _record(self, func: Any, inputs: Any, result: Any) -> None:
        # Two kinds of storage are made out of sight. `torch.tensor` then passes its own through `lift_fresh`,
        # and `deepcopy` wraps its own in a tensor, to fill it.
        is_deep_copy = (self._last_operator, func.__name__) == ("set_.source_Storage", "copy_.default")
        given = set() if is_deep_copy or "lift_fresh" in func.__name__ else _storages(inputs)
        self._last_operator = func.__name__
        for storage in _storages(result):
            if storage not in given or weakref.ref(storage) in self._sizes:
                self._follow(storage)
        self.timeline.append((func.__name__.partition(".")[0], self.now))
        self.peak = max(self.peak, self.timeline[-1][1])


def _storages(values: Any) -> set[UntypedStorage]:
    return {tensor.untyped_storage() for tensor in tensors_in(values) if not tensor.is_sparse}
