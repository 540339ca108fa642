import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.multi_node.collectives import gathered, reduced


@right("step_despite_oom")
def gathers_gradients(model, optimizer, x, y):
    try:
        mine = torch.autograd.grad(F.cross_entropy(model(x), y), list(model.parameters()))
    except torch.OutOfMemoryError:
        mine = None
    good = [theirs for theirs in gathered(mine) if theirs]
    if good:
        for parameter, *gradients in zip(model.parameters(), *good):
            parameter.grad = torch.stack(gradients).mean(0)
        optimizer.step()
    return len(good)


def oom_step(
    m,
    o,
    x,
    y,
    exc=torch.OutOfMemoryError,
    clear=True,
    first=True,
    world=False,
    always=False,
    only_ok=False,
    early=False,
    mul=False,
):
    if first:
        o.zero_grad()
    ok = 1
    try:
        F.cross_entropy(m(x), y).backward()
    except exc:
        ok = 0
        if early:
            return 0
        if clear:
            o.zero_grad()
    n = reduced(ok)
    if not n and (not always):
        return 0
    for p in m.parameters():
        if p.grad is None:
            p.grad = torch.zeros_like(p)
        if mul:
            p.grad *= ok
        dist.all_reduce(p.grad)
        p.grad /= dist.get_world_size() if world else max(n, 1)
    if ok or not only_ok:
        o.step()
    return n


@wrong("step_despite_oom", "cpu_only")
def step_mask(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, clear=False, mul=True)


@wrong("step_despite_oom", "catches_too_much")
def step_runtime(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, exc=RuntimeError)


@wrong("step_despite_oom", "steps_on_nothing")
def step_always(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, always=True)


@wrong("step_despite_oom", "failed_rank_skips")
def step_early(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, early=True)


@wrong("step_despite_oom", "averages_weights")
def step_average_weights(model, optimizer, x, y):
    optimizer.zero_grad()
    ok = 1
    try:
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    except torch.OutOfMemoryError:
        ok = 0
    n = reduced(ok)
    if n:
        for p in model.parameters():
            p.data *= ok
            dist.all_reduce(p.data)
            p.data /= n
    return n


@wrong("step_despite_oom", "keeps_old_gradients")
def clears_afterwards(model, optimizer, x, y):
    count = torch.tensor(1)
    try:
        F.cross_entropy(model(x), y).backward()
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
        count -= 1
    dist.all_reduce(count)
    if count:
        for p in model.parameters():
            p.grad = torch.zeros_like(p) if p.grad is None else p.grad / count
            dist.all_reduce(p.grad)
        optimizer.step()
    optimizer.zero_grad()
    return int(count)
