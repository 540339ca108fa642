"""An ordinary training run, into which a test plants one slip."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from helpers.diagnostics.files.overlay import new_scratch
from helpers.diagnostics.files.protection import Protection
from helpers.diagnostics.watcher import Watcher


def watched(function, *args, steps=2000, patience=60):
    torch.manual_seed(0)
    watcher = Watcher(steps, patience, Protection(new_scratch()))
    with watcher.watching():
        function(*args)
    report = watcher.report()
    watcher.protection.overlay.close()
    assert not [gap for gap in report.not_observed if "tool itself" in gap]
    return report


def points(count=192):
    x = torch.randn(count, 6)
    return x, (x[:, 0] > 0).long() + (x[:, 1] > 0).long()


def mlp(inputs=6, outputs=3):
    return nn.Sequential(nn.Linear(inputs, 12), nn.Tanh(), nn.Linear(12, outputs))


def batches(count=12, size=16):
    return [points(size) for _ in range(count)]


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class Net(nn.Module):
    def __init__(self, slip):
        super().__init__()
        self.slip = slip
        self.first = nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12), nn.Tanh(), nn.Dropout(0.1))
        middle = [nn.Linear(12, 12)]
        self.middle = middle if slip == "plain list" else nn.ModuleList(middle)
        self.head = nn.Linear(12, 3)

    def forward(self, x):
        hidden = self.middle[0](self.first(x))
        if self.slip == "through numpy":
            hidden = torch.from_numpy(hidden.detach().numpy())
        if self.slip == "rounded":
            hidden = hidden.round()
        if self.slip == "softmax over the batch":
            hidden = hidden * hidden.softmax(0)
        if self.slip == "layer made in forward":
            hidden = nn.Linear(12, 12)(hidden)
        if self.slip == "dropout always on":
            hidden = F.dropout(hidden, 0.2)
        if self.slip == "root of zero":
            hidden = (hidden * 0).sqrt() + hidden
        if self.slip == "log of a negative":
            hidden = hidden.log()
        logits = self.head(hidden)
        return logits.softmax(1) if self.slip == "softmax in the model" else logits


def train(slip=None, device="cpu", losses=None):
    x, y = points()
    x = x * 100 if slip == "raw inputs" else x
    order = y[:128].argsort() if slip == "sorted" else torch.arange(128)
    training = DataLoader(TensorDataset(x[order], y[order]), 16, shuffle=slip != "sorted")
    first_held_out = 100 if slip == "overlap" else 128
    validation = DataLoader(TensorDataset(x[first_held_out:], y[first_held_out:]), 32)
    model = Net(slip).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    if slip == "head replaced":
        model.head = nn.Linear(12, 3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
    total, history = 0, []
    for _ in range(3):
        if slip != "stays in eval mode":
            model.train()
        for inputs, labels in training:
            if slip != "no zero_grad":
                optimizer.zero_grad()
            criterion = F.nll_loss if slip == "nll of logits" else F.cross_entropy
            loss = criterion(model(inputs.to(device)), labels.to(device))
            if slip == "clips early":
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if slip != "no backward":
                loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            if slip == "clears early":
                model.zero_grad()
            if slip != "no step":
                optimizer.step()
            if slip == "clips late":
                nn.utils.clip_grad_value_(model.parameters(), 1.0)
            if slip == "scheduler each batch":
                scheduler.step()
            total = total + (loss if slip == "sums tensors" else loss.item())
            history.append(loss if slip == "keeps tensors" else loss.item())
        if slip not in ("scheduler each batch", "scheduler idle", "no step"):
            scheduler.step()
        if slip != "no eval":
            model.eval()
        with torch.set_grad_enabled(slip == "no no_grad"):
            for inputs, labels in validation:
                guesses = model(inputs.to(device)).argmax(1, keepdim=slip == "column of guesses")
                history.append((guesses == labels.to(device)).float().mean().item())
    if losses is not None:
        losses += history
