import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import PASSES, edited


def original(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


edited("fit", PASSES, original, ("optimizer.step()", "optimizer.step()\n        scheduler.step()"))


@right("fit")
def fit_with_manual_clipping(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    def one_epoch():
        for x, y in loader:
            model.train().zero_grad()
            F.cross_entropy(model(x), y).backward()
            grads = [p.grad for p in model.parameters()]
            norm = torch.cat([g.flatten() for g in grads]).norm()
            for g in grads:
                g.mul_(min(1.0, max_norm / norm.item()))
            optimizer.step()
        with torch.inference_mode():
            loss = F.cross_entropy(model.eval()(validation[0]), validation[1]).item()
        scheduler.step()
        model.train()
        return loss

    return [one_epoch() for _ in range(epochs)]


@wrong("fit", "not_clipped")
def fit_clip_after_step(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "not_clipped")
def fit_clip_still_early(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            loss.backward()
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


edited(
    "fit",
    "scheduler_step_count",
    original,
    ("optimizer.step()", "optimizer.step()\n            scheduler.step()"),
)
edited("fit", "scheduler_too_early", original, ("model.train()", "model.train()\n        scheduler.step()"))
edited(
    "fit",
    "scheduler_step_count",
    original,
    (
        "history.append(F.cross_entropy(model(validation[0]), validation[1]).item())",
        "history.append(F.cross_entropy(model(validation[0]), validation[1]).item())\n    scheduler.step()",
    ),
)
edited(
    "fit",
    "stays_in_eval_mode",
    original,
    ("history = []", "history = []\n    model.train()"),
    ("        model.train()\n", ""),
    ("optimizer.step()", "optimizer.step()\n        scheduler.step()"),
)
edited("fit", "validates_in_training", original, ("model.eval()", "scheduler.step()"))


@wrong("fit", "stays_in_eval_mode")
def fit_train_mode_only_after_validation(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
        model.train()
    return history


edited(
    "fit",
    "not_clipped",
    original,
    ("nn.utils.clip_grad_norm_", "nn.utils.clip_grad_value_"),
    ("optimizer.step()", "optimizer.step()\n        scheduler.step()"),
)


@right("fit")
def fit_schedules_between_epochs(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for epoch in range(epochs):
        if epoch:
            scheduler.step()
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        with torch.no_grad():
            history.append(F.cross_entropy(model.eval()(validation[0]), validation[1]).item())
    return history
