import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.optim import Optimizer


# exercise: find_culprits
def find_culprits(records: list[list[dict[str, Any]]]) -> tuple[int, list[int]] | None:
    """The first sequence number at which the ranks disagree, and the ranks that are out of line there."""
    calls = [
        {entry["collective_seq_id"]: (entry["profiling_name"], entry["input_sizes"]) for entry in entries}
        for entries in records
    ]
    first = max(min(made, default=1) for made in calls)
    last = max(max(made, default=0) for made in calls)
    for number in range(first, last + 1):
        did = [made.get(number) for made in calls]
        usual = max(did, key=did.count)
        if culprits := [rank for rank, call in enumerate(did) if call != usual]:
            return number, culprits
    return None


# end exercise


# exercise: mean_metrics
def mean_metrics(metrics: dict[str, float]) -> dict[str, float]:
    """Every metric that any rank has, averaged over the ranks that have it."""
    everyones: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, metrics)
    values: dict[str, list[float]] = {}
    for theirs in everyones:
        for name, value in theirs.items():
            values.setdefault(name, []).append(value)
    return {name: sum(found) / len(found) for name, found in values.items()}


# end exercise


# exercise: train_on_stream
def train_on_stream(
    model: nn.Module,
    optimizer: Optimizer,
    batches: Iterator[tuple[Float[Tensor, "batch features"], Int[Tensor, " batch"]]],
) -> int:
    """Train a DDP model for as long as every rank has a batch. Returns the number of steps taken."""
    steps, device = 0, next(model.parameters()).device
    while True:
        batch = next(batches, None)
        all_have_one = torch.tensor(int(batch is not None), device=device)
        dist.all_reduce(all_have_one, dist.ReduceOp.MIN)
        if batch is None or not all_have_one:
            return steps
        x, y = batch
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        steps += 1


# end exercise


# exercise: load_on_every_node
def load_on_every_node(path: Path, download: Callable[[Path], None]) -> Float[Tensor, " samples"]:
    """The tensor in `path`, on this node's own disk. A node that lacks the file downloads it, once."""
    if os.environ["LOCAL_RANK"] == "0" and not path.exists():
        download(path)
    dist.barrier()
    return torch.load(path)


# end exercise


# exercise: step_despite_oom
def step_despite_oom(
    model: nn.Module, optimizer: Optimizer, x: Float[Tensor, "batch features"], y: Int[Tensor, " batch"]
) -> int:
    """One step on all ranks, with the mean gradient of those that had enough memory. Returns their number."""
    optimizer.zero_grad()
    succeeded = torch.tensor(1, device=x.device)
    try:
        F.cross_entropy(model(x), y).backward()
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
        succeeded.zero_()
    dist.all_reduce(succeeded)
    if succeeded > 0:
        for parameter in model.parameters():
            total = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            dist.all_reduce(total)
            parameter.grad = total / succeeded
        optimizer.step()
    return int(succeeded)


# end exercise


# exercise: resume_from_newest
def resume_from_newest(model: nn.Module, optimizer: Optimizer, path: Path) -> int:
    """Give every rank the newest checkpoint that any rank has. Returns its step, or 0 if there is none."""
    mine = torch.load(path) if path.exists() else None
    steps: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(steps, mine["step"] if mine else -1)
    if max(steps) < 0:
        return 0
    parcel: list[Any] = [mine]
    dist.broadcast_object_list(parcel, src=steps.index(max(steps)))
    model.load_state_dict(parcel[0]["model"])
    optimizer.load_state_dict(parcel[0]["optimizer"])
    return parcel[0]["step"]


# end exercise
