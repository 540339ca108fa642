from contextlib import nullcontext

import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import wrong
from tests.answers.variants import PASSES, variants


def divides_afterwards(flaw, model, optimizer, micro_batches, max_norm):
    totals = torch.zeros(2, dtype=torch.float64)
    for i, (x, y) in enumerate(micro_batches):
        if flaw == "skips_alone" and (y == -100).all():
            continue
        last = i == len(micro_batches) - 1 or flaw == "exchanges_often"
        with nullcontext() if last else model.no_sync():
            count = (y > 0 if flaw == "misses_id_zero" else y != -100).sum()
            if flaw == "no_targets":
                loss = F.cross_entropy(model(x).mT, y) * count
            else:
                loss = F.cross_entropy(model(x).mT, y, reduction="none").sum()
            loss.backward()
        totals += torch.tensor([loss.item(), count])
    totals = totals if flaw == "cpu_only" else totals.to(x.device)
    dist.all_reduce(totals)
    if flaw == "clipping":
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    for p in model.parameters():
        p.grad *= dist.get_world_size() / totals[1].item()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    optimizer.zero_grad()
    return float(totals[0] / totals[1])


variants(
    "shared_step",
    divides_afterwards,
    no_flaw=PASSES,
    cpu_only="cpu_only",
    skips_alone="skips_alone",
    exchanges_often="exchanges_often",
    no_targets="no_targets",
    clipping="clipping",
    misses_id_zero="misses_id_zero",
)


@wrong("shared_step", "own_loss")
def mean_of_this_rank(model, optimizer, micro_batches, max_norm):
    optimizer.zero_grad()
    total = 0.0
    for x, y in micro_batches:
        loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten()) / len(micro_batches)
        loss.backward()
        total += loss.item()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    return total
