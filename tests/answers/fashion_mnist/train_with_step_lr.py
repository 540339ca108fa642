import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import StepLR

from tests.answers import right, wrong
from tests.answers.variants import edited


@right("train_with_step_lr")
def step_lr_with_scheduler(model, loader, optimizer, epochs, step_size, gamma):
    model.train()
    scheduler = StepLR(optimizer, step_size, gamma)
    rates = []
    for _ in range(epochs):
        rates.append(optimizer.param_groups[0]["lr"])
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        scheduler.step()
    return rates


@right("train_with_step_lr")
def step_lr_by_closed_form(model, loader, optimizer, epochs, step_size, gamma):
    start = optimizer.param_groups[0]["lr"]
    rates = [start * gamma ** (epoch // step_size) for epoch in range(epochs)]
    model.train().zero_grad()
    for rate in rates:
        for group in optimizer.param_groups:
            group["lr"] = rate
        for x, y in loader:
            nn.CrossEntropyLoss()(model(x), y).backward()
            optimizer.step()
            model.zero_grad()
    return rates


edited(
    "train_with_step_lr",
    "steps_per_batch",
    step_lr_with_scheduler,
    ("        scheduler.step()", "            scheduler.step()"),
)
edited(
    "train_with_step_lr",
    "logs_next_rate",
    step_lr_with_scheduler,
    ('        rates.append(optimizer.param_groups[0]["lr"])\n', ""),
    ("scheduler.step()", "scheduler.step()\n        rates.append(scheduler.get_last_lr()[0])"),
)
edited(
    "train_with_step_lr",
    "never_decays",
    step_lr_with_scheduler,
    ("    scheduler = StepLR(optimizer, step_size, gamma)\n", ""),
    (
        "for _ in range(epochs):",
        "for _ in range(epochs):\n        scheduler = StepLR(optimizer, step_size, gamma)",
    ),
)
edited(
    "train_with_step_lr", "no_zero_grad", step_lr_with_scheduler, ("            optimizer.zero_grad()\n", "")
)


@wrong("train_with_step_lr", "changed_rate")
def schedule_starts_from_the_defaults(model, loader, optimizer, epochs, step_size, gamma):
    rates = [optimizer.defaults["lr"] * gamma ** (epoch // step_size) for epoch in range(epochs)]
    for rate in rates:
        optimizer.param_groups[0]["lr"] = rate
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x), y).backward()
            optimizer.step()
    return rates


@wrong("train_with_step_lr", "schedule_one_sample")
def squeezes_its_labels(model, loader, optimizer, epochs, step_size, gamma):
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size, gamma)
    model.train()
    rates = []
    for _ in range(epochs):
        rates.append(float(optimizer.param_groups[0]["lr"]))
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y.squeeze()).backward()
            optimizer.step()
        scheduler.step()
    return rates
