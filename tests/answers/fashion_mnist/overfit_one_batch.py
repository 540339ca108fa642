import itertools

import torch.nn.functional as F

from tests.answers import right, wrong


@right("overfit_one_batch")
def overfit_for_loop(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max_steps):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses


@right("overfit_one_batch")
def overfit_with_closure(model, loader, optimizer, goal, max_steps):
    [(x, y)] = itertools.islice(loader, 1)

    def closure():
        model.zero_grad(set_to_none=False)
        loss = F.nll_loss(model.train()(x).log_softmax(-1), y)
        loss.backward()
        return loss.detach()

    losses = []
    while len(losses) < max_steps and min(losses, default=float("inf")) >= goal:
        losses += [float(optimizer.step(closure))]
    return losses


@wrong("overfit_one_batch", "changes_batch")
def overfit_draws_new_batch_each_step(model, loader, optimizer, goal, max_steps):
    model.train()
    losses = []
    for _ in range(max_steps):
        x, y = next(iter(loader))
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses


@wrong("overfit_one_batch", "wrong_step_count")
def overfit_breaks_before_last_update(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max_steps):
        loss = F.cross_entropy(model(x), y)
        losses.append(loss.item())
        if losses[-1] < goal:
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return losses


@wrong("overfit_one_batch", "overfit_used_model")
def overfit_zeroes_only_after_step(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max_steps):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses


@wrong("overfit_one_batch", "no_zero_grad")
def overfit_one_batch_no_zero(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max_steps):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses


@wrong("overfit_one_batch", "overfit_one_sample")
def squeezes_its_batch(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max_steps):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y.squeeze())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses


@wrong("overfit_one_batch", "single_step")
def never_takes_one_step(model, loader, optimizer, goal, max_steps):
    model.train()
    x, y = next(iter(loader))
    losses = []
    for _ in range(max(max_steps, 2)):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return losses
