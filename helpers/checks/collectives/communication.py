"""Record what an answer sends, and let a known mistake see every rank's tensor."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.grading import Answer, require
from helpers.grading.probes import Message, Traffic
from helpers.grading.transfers import strict_requests


def point_to_point(answer: Answer, *args: Any) -> list[Message]:
    """Call the answer, refuse any collective, and return what it sent."""
    with strict_requests(answer), Traffic() as traffic:
        answer(*args)
    used = ", ".join(sorted({message.operation for message in traffic.collectives}))
    message = (
        f"Collectives are barred in this exercise, and yours runs `{used}`. Use sends and receives only."
    )
    require(not used, "barred", message)
    return traffic.sends


def from_every_rank(tensor: Tensor) -> list[Tensor]:
    """For known mistakes: every rank's tensor, fetched without tripping the probe on traffic."""
    everyones = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    with torch.utils._python_dispatch._disable_current_modes():
        dist.all_gather(everyones, tensor.contiguous())
    return everyones
