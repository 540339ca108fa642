from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import capstone as reference

rows_for_step = Exercise(
    reference.rows_for_step,
    hints=[
        "Picture the epochs' orders laid end to end. At which position of that endless list does this "
        "step's batch begin?",
        "Position p lies in epoch `p // n`, at place `p % n`. You need only the epochs that the batch "
        "touches, and there may be more than two.",
        "Find the epochs of the batch's first and last position, join the orders of those and of any between "
        "them, and cut `batch` rows out of that, from the first position's place.",
    ],
)


def _rows(answer: Answer, n: int, batch: int, seed: int, *steps: int) -> None:
    for step in steps:
        answer(n, batch, step, seed)
    message = "You seed or draw from a global generator, and so disturb whatever else uses it."
    require(not answer.used_global_generator, "global_generator", message)


@rows_for_step.case("the first epoch")
def first_epoch(answer: Answer, draw: Draw) -> None:
    _rows(answer, 12, 4, 0, 0, 1, 2)


@rows_for_step.case("later epochs, out of turn, with another seed")
def later_epochs(answer: Answer, draw: Draw) -> None:
    _rows(answer, 12, 4, 5, 7, 3, 7, 0)


@rows_for_step.edge_case("a batch that does not divide the rows", control=later_epochs)
def epoch_boundary(answer: Answer, draw: Draw) -> None:
    """It works when `batch` divides `n`, but not otherwise. A batch that reaches the end of an epoch goes on
    with the start of the next one's order."""
    _rows(answer, 11, 4, 5, 2, 3, 5, 11)


@rows_for_step.edge_case("a batch that is larger than the data", control=epoch_boundary, explains_crash=True)
def several_epochs(answer: Answer, draw: Draw) -> None:
    """It goes wrong when the batch is larger than the data. It can then touch more than two epochs."""
    _rows(answer, 3, 8, 2, 0, 1, 2)


@rows_for_step.case("the billionth step")
def far_step(answer: Answer, draw: Draw) -> None:
    new_generator = np.random.default_rng

    def counted(*args: Any, **kwargs: Any) -> np.random.Generator:
        message = "You shuffle every epoch since the first, so a late step is slow. Go straight to its own."
        require(made.call_count < 100, "replays_epochs", message)
        return new_generator(*args, **kwargs)

    with mock.patch.object(np.random, "default_rng", side_effect=counted) as made:
        _rows(answer, 11, 4, 5, 10**9)


@rows_for_step.slips(
    one_order="Every epoch has the order of epoch 0.",
    order_by_step="You shuffle anew in each step, so an epoch repeats some rows and misses others.",
    seeds_added="The generator should get the list `[seed, epoch]`. With their sum, seed 1 only repeats "
    "seed 0 an epoch later.",
    seed_ignored="The seed has no effect.",
    wraps_in_epoch="At the end of an epoch, you go round to the start of the same order, not of the next.",
    step_ahead="You return the batch of the next step. Steps count from 0.",
    drops_remainder="You leave out the rows at the end of an epoch that do not fill a batch.",
)
def slipped_rows(slip: str, n: int, batch: int, step: int, seed: int) -> Tensor:
    start = (step + (slip == "step_ahead")) * batch
    if slip == "drops_remainder":
        start = step // (n // batch) * n + step % (n // batch) * batch
    rows = []
    for position in range(start, start + batch):
        epoch = position // n
        entropy: Any = {
            "one_order": [seed, 0],
            "order_by_step": [seed, step],
            "seeds_added": seed + epoch,
            "seed_ignored": [0, epoch],
            "wraps_in_epoch": [seed, start // n],
        }.get(slip, [seed, epoch])
        rows.append(int(np.random.default_rng(entropy).permutation(n)[position % n]))
    return torch.tensor(rows)
