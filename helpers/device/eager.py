"""Switch `torch.compile` off for blocks that overlap, as the practice device and a diagnosis can."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_open_blocks: list[ExitStack] = []


@contextmanager
def forced_eager() -> Iterator[None]:
    """A block that ends before a later one leaves it to that one to restore the earlier stance."""
    own = ExitStack()
    own.enter_context(torch.compiler.set_stance("force_eager"))
    _open_blocks.append(own)
    try:
        yield
    finally:
        position = _open_blocks.index(own)
        del _open_blocks[position]
        if position < len(_open_blocks):
            later = _open_blocks[position]
            own.push(later.pop_all())
            later.push(own.pop_all())
        own.close()
