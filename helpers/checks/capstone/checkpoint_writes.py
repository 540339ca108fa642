"""How a rank treats the run's checkpoint file, as seen through `torch.save` and `os`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist

UNSAFE = {
    "saves_in_place": "You write to `path` itself, so a kill during a save would ruin the only checkpoint.",
    "checkpoint_vanishes": "You take the old checkpoint away before the new one is in place. A kill between "
    "the two would leave none. `Path.replace` does both in one step.",
    "draft_elsewhere": "Your draft is not in the folder of `path`. From another disk, a move is a copy, "
    "which a kill can cut short.",
}


class CheckpointWrites:
    """The saves of ranks other than 0 are counted but not made, since their race could end in any error."""

    def __init__(self, path: Path) -> None:
        self.path, self.saves = path, 0
        self.unsafe: set[str] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        spies: list[tuple[Any, str, Callable[..., None]]] = [(torch, "save", self._save)]
        spies += [(os, name, self._rename) for name in ("rename", "replace")]
        spies += [(os, name, self._remove) for name in ("remove", "unlink")]
        with ExitStack() as stack:
            for module, name, spy in spies:
                stack.enter_context(mock.patch.object(module, name, partial(spy, getattr(module, name))))
            yield

    def _is_checkpoint(self, name: Any) -> bool:
        return Path(str(name)).resolve() == self.path.resolve()

    def _save(self, save: Callable[..., None], obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(obj, dict):  # Pickling a tensor calls `torch.save` too.
            self.saves += 1
            if dist.get_rank() != 0:
                return
        if self._is_checkpoint(f if isinstance(f, str | Path) else getattr(f, "name", "")):
            self.unsafe.add("saves_in_place")
        save(obj, f, *args, **kwargs)

    def _rename(self, rename: Callable[..., None], src: Any, dst: Any, **kwargs: Any) -> None:
        if self._is_checkpoint(src) and not self._is_checkpoint(dst):
            self.unsafe.add("checkpoint_vanishes")
        if self._is_checkpoint(dst):
            if dist.get_rank() != 0:
                self.saves += 1
                return
            if not Path(src).resolve().is_relative_to(self.path.parent.resolve()):
                self.unsafe.add("draft_elsewhere")
        rename(src, dst, **kwargs)

    def _remove(self, remove: Callable[..., None], path: Any, **kwargs: Any) -> None:
        if self._is_checkpoint(path):
            self.unsafe.add("checkpoint_vanishes")
        remove(path, **kwargs)
