"""The tiny classifier that the ranks train, with its optimizer and its batches."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from helpers.checks.training_fixture import CLASSES, FEATURES
from helpers.grading import Draw

Batch = tuple[Tensor, Tensor]


def new_model(seed: int = 26) -> nn.Sequential:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(FEATURES, 6, bias=False), nn.Tanh(), nn.Linear(6, CLASSES, bias=False))


def new_optimizer(model: nn.Module) -> Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9, weight_decay=0.1)


def new_batch(draw: Draw) -> Batch:
    return draw(5, FEATURES), draw.integers(CLASSES, 5)


def flat_weights(model: nn.Module) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
