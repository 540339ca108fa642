"""The tiny language model, and the padded examples, that the capstone's checks share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from helpers.grading import Draw

VOCAB, WIDTH, LENGTH = 7, 9, 5
RANK_SECONDS = 30
Batch = tuple[Tensor, Tensor]


def new_model(seed: int = 34, dropout: float = 0.0) -> nn.Sequential:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Embedding(VOCAB, WIDTH), nn.Dropout(dropout), nn.Linear(WIDTH, VOCAB))


def new_optimizer(model: nn.Sequential) -> Optimizer:
    """SGD, since Adam would hide a gradient of the wrong size."""
    return torch.optim.SGD([{"params": model[i].parameters()} for i in (0, 2)], lr=0.5, momentum=0.9)


def examples(draw: Draw, targets: Sequence[int]) -> Batch:
    """A row for each number, with that many real targets."""
    x, y = (draw.integers(VOCAB, len(targets), LENGTH) for _ in range(2))
    return x, y.masked_fill(torch.arange(LENGTH) >= torch.tensor(targets)[:, None], -100)


def loss_of(model: nn.Module, x: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
    return F.cross_entropy(model(x).flatten(0, 1), y.flatten(), reduction=reduction)
