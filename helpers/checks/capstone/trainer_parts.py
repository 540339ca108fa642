"""The three parts that `train_job` is given. With no slip, each is right, and calls no reference."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import Optimizer

from helpers.checks.capstone.models import Batch, loss_of
from helpers.grading import require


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


def slipped_step(
    slip: str, model: DDP, optimizer: Optimizer, micro_batches: list[Batch], max_norm: float
) -> float:
    world_size = dist.get_world_size()
    lowest = {"counts_padding": -100, "misses_id_zero": 1}.get(slip, 0)
    counts = [int((y >= lowest).sum()) for _, y in micro_batches]
    dist.all_reduce(everyones := torch.tensor(sum(counts)))
    mean = torch.zeros(())
    for number, ((x, y), count) in enumerate(zip(micro_batches, counts, strict=True), start=1):
        if slip == "last_only" or (number == 1 and slip != "never_cleared"):
            optimizer.zero_grad()
        divisors = {"own_count": sum(counts) * world_size, "mean_of_means": count * len(counts) * world_size}
        with model.no_sync() if number < len(counts) or slip == "never_exchanged" else nullcontext():
            share = loss_of(model, x, y, "sum") / divisors.get(slip, everyones)
            (share * (1 if slip == "averaged_twice" else world_size)).backward()
        mean += share.detach()
    if slip != "never_clipped":
        nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    if slip != "own_loss":
        dist.all_reduce(mean)
    return mean.item() * (world_size if slip == "loss_scaled" else 1)


def given_step(model: DDP, optimizer: Optimizer, micro_batches: Any, max_norm: float) -> float:
    require(isinstance(model, DDP), "not_wrapped", "`shared_step` needs the model wrapped in DDP.")
    return slipped_step("", model, optimizer, list(micro_batches), max_norm)


def given_restore(path: Path, model: nn.Module, optimizer: Optimizer, recipe: dict[str, Any]) -> int:
    message = "`restore_run` needs the plain model. The wrapper's names all begin with `module.`."
    require(not isinstance(model, DDP), "restores_wrapper", message)
    if not path.exists():
        return 0
    saved = torch.load(path)
    if saved["recipe"] != recipe:
        raise ValueError(f"{path.name} is from a run with another recipe.")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]
