"""Record the course's ring all-reduce on real ranks, for a picture that shows its messages and no code."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves

from helpers.grading.probes import Traffic
from helpers.ranks import run_ranks
from helpers.reference.collectives import ring_all_reduce


@dataclass(frozen=True)
class RingLog:
    """One rank's part. Rank r puts 2**r into every chunk, so a value's bits say whose values are in it."""

    held: list[list[int]]
    """Its chunks at the start, and after each step."""
    sent: list[int]
    """The chunk that it sent in each step."""
    sources: list[int]
    """The rank that it received from in each step."""


class _Recorder(Traffic):
    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__()
        self.tensor = tensor
        self.log = RingLog([], [], [])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        known = len(self.messages)
        result = super().__torch_dispatch__(func, types, args, kwargs)
        for message in self.messages[known:]:
            if message.operation == "send":
                self.log.held.append(self.tensor.tolist())
                self.log.sent.append(tree_leaves(args[0])[0].storage_offset())
            elif message.peer is not None:
                self.log.sources.append(message.peer)
        return result


def _record_on_rank() -> RingLog:
    tensor = torch.full((dist.get_world_size(),), 2 ** dist.get_rank())
    with _Recorder(tensor) as recorder:
        ring_all_reduce(tensor)
    recorder.log.held.append(tensor.tolist())
    return recorder.log


def record_ring(world_size: int) -> list[RingLog]:
    return run_ranks(_record_on_rank, world_size)
