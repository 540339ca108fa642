"""Build the lab's variant of the GPT, and measure what the learner has to predict."""

from functools import cache

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from helpers.gpt import GPT, next_token_loss
from helpers.grading import Bar
from helpers.grading.memory import LiveBytes

ON_PAPER = Bar([], "Predict with plain arithmetic. The check does the measuring.", arrays=True)


def _build(vocab: int, context: int, width: int, hidden: int, layers: int) -> GPT:
    model = GPT(vocab, context, width, heads=2, layers=layers)
    for block in model.blocks:
        block.up, block.down = nn.Linear(width, hidden), nn.Linear(hidden, width)
    return model


@cache
def counted_parameters(vocab: int, context: int, width: int, hidden: int, layers: int, tied: bool) -> int:
    model = _build(vocab, context, width, hidden, layers)
    if tied:
        model.head.weight = model.tokens.weight
    return sum(parameter.numel() for parameter in model.parameters())


@cache
def counted_flops(
    batch: int, length: int, vocab: int, width: int, hidden: int, layers: int, frozen: int
) -> int:
    model = _build(vocab, length, width, hidden, layers)
    if frozen:
        for part in (model.tokens, model.positions, model.blocks[:frozen]):
            part.requires_grad_(False)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        next_token_loss(model, torch.zeros(batch, length + 1, dtype=torch.int64)).backward()
    return counter.get_total_flops()


@cache
def counted_peak(
    batch: int, length: int, vocab: int, width: int, hidden: int, layers: int, states: int
) -> int:
    """Over two steps, since an optimizer makes its state in the first."""
    model = _build(vocab, length, width, hidden, layers)
    optimizer = (
        torch.optim.AdamW(model.parameters(), fused=True)
        if states == 2
        else torch.optim.SGD(model.parameters(), momentum=0.9 * states)
    )
    windows = torch.zeros(batch, length + 1, dtype=torch.int64)
    with LiveBytes(model.parameters()) as memory:
        for _ in range(2):
            optimizer.zero_grad()
            next_token_loss(model, windows).backward()
            optimizer.step()
    return memory.peak
