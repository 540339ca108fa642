from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader


# exercise: loop_outcomes
def loop_outcomes() -> dict[str, str]:
    """Against "zero forward backward clip step": is each order "same", "frozen", "different" or "error"?"""
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


# end exercise


# exercise: train_one_epoch
def train_one_epoch(
    model: nn.Module, loader: DataLoader, loss_fn: Callable[..., Float[Tensor, ""]], optimizer: Optimizer
) -> float:
    """Take one optimizer step per batch, in training mode, and return the mean loss per sample."""
    model.train()
    total_loss, samples = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total_loss += loss.item() * len(x)
        samples += len(x)
    return total_loss / samples


# end exercise


# exercise: evaluate
def evaluate(
    model: nn.Module, loader: DataLoader, loss_fn: Callable[..., Float[Tensor, ""]]
) -> tuple[float, float]:
    """The mean loss per sample and the accuracy, from 0 to 1. Leaves the model as it found it."""
    was_training = model.training
    model.eval()
    total_loss, correct, samples = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total_loss += loss_fn(logits, y).item() * len(x)
            correct += (logits.argmax(dim=-1) == y).sum().item()
            samples += len(x)
    model.train(was_training)
    return total_loss / samples, correct / samples


# end exercise


# exercise: fit
def fit(
    model: nn.Module,
    loader: DataLoader,
    validation: tuple[Float[Tensor, "samples features"], Int[Tensor, " samples"]],
    optimizer: Optimizer,
    scheduler: LRScheduler,
    epochs: int,
    max_norm: float,
) -> list[float]:
    """Train with clipped gradients and a per-epoch schedule. Returns each epoch's validation loss."""
    history = []
    for _ in range(epochs):
        model.train()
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
    return history


# end exercise


# exercise: train_spiral
def train_spiral(points: Float[Tensor, "n 2"], labels: Int[Tensor, " n"]) -> nn.Module:
    """Build a model, train it on a spiral with five arms, and return it."""
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    model.to(points.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(80):
        for batch in torch.randperm(len(points)).split(100):
            optimizer.zero_grad()
            F.cross_entropy(model(points[batch]), labels[batch]).backward()
            optimizer.step()
    return model


# end exercise
