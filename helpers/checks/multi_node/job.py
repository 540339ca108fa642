"""The tiny job that the checks on ranks share."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import Optimizer

from helpers.checks.training_fixture import CLASSES, FEATURES
from helpers.grading import Draw

RANK_SECONDS = 20
Batch = tuple[Tensor, Tensor]
OUT_OF_STEP = "The ranks' collectives do not match, even when all ranks are in the same situation."


def from_every_rank(value: object) -> list[Any]:
    everyones: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, value)
    return everyones


def new_model(seed: int = 26) -> nn.Sequential:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(FEATURES, 6, bias=False), nn.Tanh(), nn.Linear(6, CLASSES, bias=False))


def new_optimizer(model: nn.Module) -> Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9, weight_decay=0.1)


def new_batch(draw: Draw) -> Batch:
    return draw(5, FEATURES), draw.integers(CLASSES, 5)


def flat_weights(model: nn.Module) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
