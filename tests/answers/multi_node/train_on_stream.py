import itertools

import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.multi_node.collectives import gathered, reduced


def step_on(model, optimizer, x, y):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()


@right("train_on_stream")
def votes_again_after_the_loop(model, optimizer, batches):
    steps = 0
    for x, y in batches:
        if not all(gathered(True)):
            break
        step_on(model, optimizer, x, y)
        steps += 1
    else:
        gathered(False)
    return steps


@wrong("train_on_stream", "reads_ahead")
def counts_first(model, optimizer, batches):
    batches = list(batches)
    steps = min(gathered(len(batches)))
    for x, y in batches[:steps]:
        step_on(model, optimizer, x, y)
    return steps


@wrong("train_on_stream", "trains_on")
def joins(model, optimizer, batches):
    with model.join():
        return len([step_on(model, optimizer, x, y) for x, y in batches])


@right("train_on_stream")
def train_join_throw(model, optimizer, batches):
    s = 0
    try:
        with model.join(throw_on_early_termination=True):
            for b in batches:
                step_on(model, optimizer, *b)
                s += 1
    except RuntimeError:
        pass
    return s


@wrong("train_on_stream", "leaves_alone")
def train_extra_flag(model, optimizer, batches):
    s = 0
    for b in batches:
        if not reduced(1, "MIN"):
            break
        step_on(model, optimizer, *b)
        s += 1
    reduced(0, "MIN")
    return s


@wrong("train_on_stream", "unequal_streams")
def train_max(model, optimizer, batches):
    for s in itertools.count():
        b = next(batches, None)
        if not reduced(int(b is not None), "MAX"):
            return s
        step_on(model, optimizer, *b)


@wrong("train_on_stream", "empty_stream")
def bare_first_next(model, optimizer, batches):
    steps = 0
    batch = next(batches)
    while True:
        have = torch.tensor(int(batch is not None))
        dist.all_reduce(have, op=dist.ReduceOp.MIN)
        if have.item() == 0:
            return steps
        x, y = batch
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        steps += 1
        batch = next(batches, None)
