import torch

from tests.answers import right, wrong
from tests.answers.variants import PASSES, keep


@right("accumulated_step")
def divides_the_gradients(model, optimizer, loss_fn, micro_batches, **options):
    model.zero_grad()
    sums, samples = [], 0
    for x, y in micro_batches:
        loss = loss_fn(model(x), y) * y.shape[0]
        loss.backward(**options)
        sums.append(loss)
        samples += y.shape[0]
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad /= samples
    optimizer.step()
    return torch.stack(sums).sum().item() / samples


@wrong("accumulated_step", "retains_graph")
def retains(*arguments):
    return divides_the_gradients(*arguments, retain_graph=True)


@wrong("accumulated_step", "joins_batches")
def joins(model, optimizer, loss_fn, micro_batches):
    return divides_the_gradients(model, optimizer, loss_fn, [tuple(map(torch.cat, zip(*micro_batches)))])


@wrong("accumulated_step", "joins_batches")
def joins_and_splits_again(model, optimizer, loss_fn, micro_batches):
    x, y = map(torch.cat, zip(*micro_batches))
    return divides_the_gradients(model, optimizer, loss_fn, list(zip(x.split(2), y.split(2))))


@wrong("accumulated_step", "forwards_first")
def one_backward(model, optimizer, loss_fn, micro_batches):
    optimizer.zero_grad()
    loss = sum(loss_fn(model(x), y) * len(x) for x, y in micro_batches) / sum(
        len(x) for x, _ in micro_batches
    )
    loss.backward()
    optimizer.step()
    return loss.item()


@wrong("accumulated_step", "several_steps")
def steps_each_time(model, optimizer, loss_fn, micro_batches):
    return [divides_the_gradients(model, optimizer, loss_fn, [pair]) for pair in micro_batches][-1]


def weighted_step(model, optimizer, loss_fn, micro_batches, weight):
    total = 0.0
    for x, y in micro_batches:
        loss = loss_fn(model(x), y) * weight(x)
        loss.backward()
        total += loss.item()
    optimizer.step()
    optimizer.zero_grad()
    return total


@wrong("accumulated_step", "old_gradients")
def clears_afterwards(model, optimizer, loss_fn, micro_batches):
    samples = sum(len(x) for x, _ in micro_batches)
    return weighted_step(model, optimizer, loss_fn, micro_batches, lambda x: len(x) / samples)


@wrong("accumulated_step", "equal_weights")
def usual_recipe(model, optimizer, loss_fn, micro_batches):
    optimizer.zero_grad()
    return weighted_step(model, optimizer, loss_fn, micro_batches, lambda x: 1 / len(micro_batches))


def acc(bug):
    def step(model, optimizer, loss_fn, micro_batches):
        if bug != "no_zero":
            optimizer.zero_grad()
        n, total, kept = sum(len(x) for x, _ in micro_batches), 0.0, []
        for x, y in micro_batches:
            if bug == "zero_inside":
                optimizer.zero_grad()
            raw = loss_fn(model(x), y)
            loss = raw / len(micro_batches) if bug == "by_count" else raw * len(x) / n
            if bug == "once":
                kept.append(loss)
            else:
                loss.backward(retain_graph=bug == "retain")
            total += (
                raw.item() / len(micro_batches)
                if bug == "report"
                else (loss.detach() if bug == "tensor" else loss.item())
            )
            if bug == "step_inside":
                optimizer.step()
        if kept:
            sum(kept).backward()
        if bug != "step_inside":
            optimizer.step()
        if bug == "clears":
            micro_batches.clear()
        return total

    return step


for bug, mistake in {
    "first": PASSES,
    "no_zero": "old_gradients",
    "zero_inside": "clears_each_time",
    "by_count": "equal_weights",
    "once": "forwards_first",
    "retain": "retains_graph",
    "tensor": "returns_tensor",
    "report": "mean_of_means",
    "step_inside": "several_steps",
    "clears": "changed_input",
}.items():
    keep("accumulated_step", mistake, bug, acc(bug))


@right("accumulated_step")
def acc_divide_after(model, optimizer, loss_fn, micro_batches):
    model.zero_grad()
    n = total = 0
    for x, y in reversed(micro_batches):
        loss = loss_fn(model(x), y) * len(x)
        loss.backward()
        n, total = n + len(x), total + loss.item()
    for p in model.parameters():
        if p.grad is not None:
            p.grad /= n
    optimizer.step()
    return total / n
