import numpy as np
import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variants


def from_scratch(variant, model, x, y, epochs, lr, warmup):
    kind = torch.optim.Adam if variant == "adam" else torch.optim.SGD
    optimizer, losses = kind(model.parameters(), 3 * lr if variant == "higher_rate" else lr), []
    share = {
        "constant_rate": lambda n: 1.0,
        "from_zero": lambda n: min(1, n / warmup),
        "compounds": lambda n: np.prod([min(1, (i + 1) / warmup) for i in range(n + 1)]),
    }.get(variant, lambda n: min(1, (n + 1) / warmup))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    data = torch.utils.data.TensorDataset(x, y[torch.randperm(len(y))] if variant == "labels_apart" else y)
    for _ in range(epochs):
        if variant == "reseeded":
            torch.manual_seed(0)
        for inputs, targets in torch.utils.data.DataLoader(data, 32, shuffle=variant != "in_order"):
            loss = F.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            losses.append(loss.item())
    return losses


variants(
    "train_from_scratch",
    from_scratch,
    loader_and_scheduler=PASSES,
    labels_apart="labels_mismatched",
    compounds="rate_collapses",
    constant_rate="no_warmup",
    from_zero="wrong_rates",
    higher_rate="scales_rate",
    in_order="no_shuffle",
    reseeded="no_shuffle",
    adam="changes_update",
)


@wrong("train_from_scratch", "changes_batches")
def always_a_last_batch(model, x, y, epochs, lr, warmup):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr), []
    for _ in range(epochs):
        order = torch.randperm(len(x))
        for number in range(len(x) // 32 + 1):
            rows = order[32 * number : 32 * (number + 1)]
            optimizer.param_groups[0]["lr"] = lr * min(1, (len(losses) + 1) / warmup)
            loss = F.cross_entropy(model(x[rows]), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


@right("train_from_scratch")
def calls_forward_itself(model, x, y, epochs, lr, warmup):
    losses = []
    for rows in (rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(32)):
        loss = F.cross_entropy(model.forward(input=x[rows]), y[rows])
        losses.append(loss.item())
        for p, gradient in zip(model.parameters(), torch.autograd.grad(loss, [*model.parameters()])):
            p.data -= lr * min(1, len(losses) / warmup) * gradient
    return losses
