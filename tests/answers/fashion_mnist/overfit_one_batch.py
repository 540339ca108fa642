import itertools

import torch.nn.functional as F

from tests.answers import right
from tests.answers.variants import edited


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


edited(
    "overfit_one_batch",
    "changes_batch",
    overfit_for_loop,
    ("    x, y = next(iter(loader))\n", ""),
    ("for _ in range(max_steps):", "for _ in range(max_steps):\n        x, y = next(iter(loader))"),
)
edited(
    "overfit_one_batch",
    "wrong_step_count",
    overfit_for_loop,
    ("        optimizer.zero_grad()\n", ""),
    ("        loss.backward()\n        optimizer.step()\n", ""),
    ("break", "break\n        optimizer.zero_grad()\n        loss.backward()\n        optimizer.step()"),
)
edited(
    "overfit_one_batch",
    "overfit_used_model",
    overfit_for_loop,
    ("        optimizer.zero_grad()\n", ""),
    ("optimizer.step()", "optimizer.step()\n        optimizer.zero_grad()"),
)
edited("overfit_one_batch", "no_zero_grad", overfit_for_loop, ("        optimizer.zero_grad()\n", ""))
edited("overfit_one_batch", "overfit_one_sample", overfit_for_loop, ("model(x), y", "model(x), y.squeeze()"))
edited(
    "overfit_one_batch",
    "single_step",
    overfit_for_loop,
    ("for _ in range(max_steps):", "for _ in range(max(max_steps, 2)):"),
)
