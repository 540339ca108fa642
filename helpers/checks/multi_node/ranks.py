"""What every case on ranks needs: a time limit, the feedback on a hang, and each rank's value."""

from typing import Any

import torch.distributed as dist

RANK_SECONDS = 20
OUT_OF_STEP = "The ranks' collectives do not match, even when all ranks are in the same situation."


def from_every_rank(value: object) -> list[Any]:
    everyones: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, value)
    return everyones
