import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variant


def lean(model, optimizer, images, labels, batch, bug=None):
    if bug == "all":
        x = (images / 255)[batch]
    elif bug == "float_all":
        x = images.float()[batch] / 255
    elif bug == "stack":
        x = torch.stack([images[i] for i in batch]) / 255
    else:
        x = images[batch] / 255
    x, y = (x if bug == "raw" else (x - 0.2860) / 0.3530).flatten(1), labels[batch]
    if bug == "784":
        x = x.view(-1, 784)
    if bug != "no_zero":
        optimizer.zero_grad()
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    if bug != "no_step":
        optimizer.step()
    hits = (model(x) if bug == "twice" else logits).argmax(1) == y
    if bug == "graph":
        return loss, hits.sum()
    if bug == "item":
        return torch.tensor(loss.item()), hits.sum()
    if bug == "cpu":
        return loss.detach().cpu(), hits.sum().cpu()
    if bug == "mask":
        return loss.detach(), torch.tensor(len(y[hits]), device=y.device)
    ways = {"py_sum": sum, "float": lambda h: h.float().sum(), "share": lambda h: h.float().mean()}
    return loss.detach(), ways.get(bug, torch.sum)(hits)


variant("lean_step", PASSES, lean)


@right("lean_step")
def lean_in_place(model, optimizer, images, labels, batch):
    x = images.flatten(1).index_select(0, batch).float().div_(255).sub_(0.2860).div_(0.3530)
    y = labels.gather(0, batch)
    logs = model(x).log_softmax(1)
    loss = F.nll_loss(logs, y)
    optimizer.zero_grad(set_to_none=False)
    loss.backward()
    optimizer.step()
    return loss.data, torch.count_nonzero(logs.max(1).indices.eq(y))


@right("lean_step")
def lean_table(model, optimizer, images, labels, batch):
    table = (torch.arange(256, device=images.device) / 255 - 0.2860) / 0.3530
    logits, y = model(table[images[batch].long()].flatten(1)), labels[batch]
    loss = F.cross_entropy(logits, y)
    params = list(model.parameters())
    for p, g in zip(params, torch.autograd.grad(loss, params)):
        p.grad = g
    optimizer.step()
    return loss.detach(), (logits.argmax(1) == y).sum()


@wrong("lean_step", "wrong_dtype")
def lean_int32(*arguments):
    """The count is an int32."""
    loss, count = lean_table(*arguments)
    return loss, count.int()


for bug, mistake in {
    "all": "whole_data_set",  # Converts all images.
    "float_all": "whole_data_set",  # Casts all images.
    "stack": "loops",  # Loops over the batch.
    "raw": "not_normalised",  # Drops the normalisation.
    "784": None,  # Hard-codes 784.
    "no_zero": "no_zero_grad",  # No zero_grad.
    "no_step": "skips_update",  # No optimizer.step.
    "twice": "counts_afterwards",  # Second forward pass.
    "graph": "keeps_graph",  # Loss keeps its graph.
    "item": "waits",  # Calls item.
    "cpu": "waits",  # Moves results to the CPU.
    "mask": "waits",  # Counts by boolean mask.
    "py_sum": "loops",  # Python's sum over the batch.
    "float": "wrong_dtype",  # Count is a float.
    "share": "share_right",  # Returns accuracy.
}.items():
    variant("lean_step", mistake, lean, bug=bug)


@wrong("lean_step", "cpu_only")
def step_keeps_its_mean_on_the_cpu(model, optimizer, images, labels, batch):
    x, y = (images[batch].flatten(1) / 255 - torch.tensor([0.2860])) / 0.3530, labels[batch]
    optimizer.zero_grad()
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    return loss.detach(), (logits.argmax(1) == y).sum()


@wrong("lean_step", "batch_of_one")
def squeezes_the_batch(model, optimizer, images, labels, batch):
    x = ((images[batch] / 255 - 0.286) / 0.353).reshape(len(batch), 1, -1).squeeze()
    y = labels[batch]
    logits = model(x)
    right = (logits.argmax(dim=1) == y).sum()
    optimizer.zero_grad()
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    return (loss.detach(), right)


@wrong("lean_step", "old_gradients")
def clears_after_the_step(model, optimizer, images, labels, batch):
    x, y = ((images[batch].flatten(1) / 255 - 0.286) / 0.353, labels[batch])
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return (loss.detach(), (logits.argmax(dim=1) == y).sum())
