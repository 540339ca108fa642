"""Stand between an interpreted kernel and real memory.

Each tensor gets a made-up address, far from all others. So a pointer that has run off its tensor still
says which tensor it came from, and can never land in a neighbour by luck.
"""

from typing import Any

import numpy as np
import triton.language as tl
from torch import Tensor
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, interpreter_builder

from helpers.kernels.launches import Access, Kind, Launch, OutOfBoundsError, extent
from helpers.kernels.portable import Pointer

SPACING = 2**48
VERBS = {"load": "loads from", "store": "stores to", "atomic": "updates"}


class GuardedMemory:
    """The methods named `create_...` replace those of the interpreter's builder during one launch."""

    def __init__(self, launch: Launch, undefined: float) -> None:
        self._launch = launch
        self._undefined = undefined
        self._regions: list[tuple[str, int, int]] = []

    def replacements(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in dir(self) if name.startswith("create_")}

    def with_pointers(self, name: str, value: Any) -> Any:
        """An argument of the kernel, with a pointer in place of each tensor."""
        if isinstance(value, tuple):
            return tuple(self.with_pointers(f"{name}[{i}]", item) for i, item in enumerate(value))
        if not isinstance(value, Tensor):
            return value
        if value.device.type != "cpu":
            raise ValueError(
                f"`{name}` is on {value.device}, and the interpreter runs on the CPU. Allocate a result on "
                "the device of the inputs."
            )
        self._launch.tensors[name] = value
        self._regions.append((name, value.data_ptr(), extent(value) * value.element_size()))
        return Pointer(str(value.dtype), len(self._regions) * SPACING)

    def create_load(self, pointers: Any, *hints: Any) -> Any:
        return self.create_masked_load(pointers, None, None, *hints)

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *hints: Any, **named: Any) -> Any:
        real, mask = self._checked("load", pointers, mask)
        loaded = InterpreterBuilder.create_masked_load(
            interpreter_builder, real, mask, other, *hints, **named
        )
        if other is None and loaded.data.dtype.kind == "f":
            loaded.data = np.where(mask.data, loaded.data, loaded.data.dtype.type(self._undefined))
        return loaded

    def create_store(self, pointers: Any, value: Any, *hints: Any) -> Any:
        return self.create_masked_store(pointers, value, None, *hints)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *hints: Any) -> Any:
        real, mask = self._checked("store", pointers, mask)
        return InterpreterBuilder.create_masked_store(interpreter_builder, real, value, mask, *hints)

    def create_atomic_rmw(self, operation: Any, pointers: Any, value: Any, mask: Any, *order: Any) -> Any:
        real, mask = self._checked("atomic", pointers, mask)
        return InterpreterBuilder.create_atomic_rmw(interpreter_builder, operation, real, value, mask, *order)

    def create_atomic_cas(self, pointers: Any, *rest: Any) -> Any:
        real, _ = self._checked("atomic", pointers, None)
        return InterpreterBuilder.create_atomic_cas(interpreter_builder, real, *rest)

    def _checked(self, kind: Kind, pointers: Any, mask: Any) -> tuple[Any, Any]:
        """Record an access, and return its real pointers and its mask. Raises if a lane strays."""
        addresses = pointers.data.astype(np.int64)
        active = np.broadcast_to(True if mask is None else np.asarray(mask.data, bool), addresses.shape)
        width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        program = interpreter_builder.grid_idx[: len(self._launch.grid)]
        owners = (addresses + SPACING // 2) // SPACING
        real = np.zeros_like(addresses)
        known = (owners >= 1) & (owners <= len(self._regions))
        if (active & ~known).any():
            self._stop(f"Program {program} {VERBS[kind]} an address in none of its tensors.", mask)
        for owner in np.unique(owners[known]).tolist():
            name, start, size = self._regions[owner - 1]
            distances, owned = addresses - owner * SPACING, owners == owner
            used = distances[owned & active]
            if (strays := used[(used < 0) | (used + width > size)]).size:
                span = f"its offsets run from 0 to {size // width - 1}" if size else "it is empty"
                self._stop(
                    f"Program {program} {VERBS[kind]} `{name}` at {strays[0] // width}, but {span}.", mask
                )
            real[owned & active] = start + used
            masked = distances[owned & ~active]
            self._launch.accesses.append(Access(kind, program, name, used // width, masked // width))
        return TensorHandle(real.astype(np.uint64), pointers.dtype), TensorHandle(active.copy(), tl.int1)

    def _stop(self, message: str, mask: Any) -> None:
        self._launch.stopped_by = OutOfBoundsError(message, had_mask=mask is not None)
        raise self._launch.stopped_by
