import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from helpers.gpt import next_token_loss
from tests.answers import right, wrong
from tests.answers.variants import PASSES, edited, keep


def run_in_parts(model, windows, size, segments=0):
    for part in windows.split(size):
        x = model.tokens(part[:, :-1]) + model.positions.weight[: part.shape[1] - 1]
        x = checkpoint_sequential(model.blocks, segments or 1, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).mT, part[:, 1:])
        (loss * len(part) / len(windows)).backward()


def room(model, windows, budget):
    vocab, width = model.tokens.weight.shape
    per_token = 4 * (16 * width * len(model.blocks) + 3 * vocab)
    return (budget - 4 * sum(p.numel() for p in model.parameters())) // (per_token * windows.shape[1])


@right("backward_within")
def all_or_one(model, windows, budget):
    fit = room(model, windows, budget)
    run_in_parts(model, windows, len(windows) if fit >= len(windows) else 1, 0 if fit else len(model.blocks))


def fit(bug):
    def run(model, windows, budget):
        B, T = len(windows), windows.shape[1] - 1
        V, W = model.tokens.weight.shape
        G = 0 if bug == "no_grads" else sum(p.nbytes for p in model.parameters())
        one = 4 * T * (16 * W * len(model.blocks) + 2 * W + (0 if bug == "no_logits" else 3 * V))
        if bug == "no_bytes":
            one //= 4
        k = int((budget - G) / (one * (1 if bug == "no_margin" else 1.1)))
        if G + B * one <= budget:
            k = B
        elif bug == "singles":
            k = min(k, 1)
        lean = (G + one > budget or bug == "always_ckpt") and bug != "never_ckpt"
        if bug == "always_single":
            k = 1
        parts, blocks = windows.split(max(k, 1)), model.blocks

        class C(nn.Sequential):
            def forward(self, x):
                return checkpoint(super().forward, x, use_reentrant=bug == "reentrant")

        if lean:
            model.blocks = C(*blocks) if bug == "one_segment" else nn.Sequential(*map(C, blocks))
        for part in parts:
            share = 1 / len(parts) if bug == "by_count" else len(part) / B
            (next_token_loss(model, part) * share).backward()
        if bug != "no_restore":
            model.blocks = blocks

    return run


for bug, mistake in {
    "first": PASSES,
    "singles": PASSES,
    "no_margin": PASSES,
    "reentrant": PASSES,
    "no_grads": "too_many_windows",
    "no_logits": "too_many_windows",
    "no_bytes": "too_many_windows",
    "always_ckpt": "needless_recomputing",
    "never_ckpt": "needs_checkpoints",
    "always_single": "needless_split",
    "one_segment": "over_budget",
    "by_count": "split",
    "no_restore": "changes_model",
}.items():
    keep("backward_within", mistake, bug, fit(bug))


@wrong("backward_within", "too_many_windows")
def gradients_in_numbers(model, windows, budget):
    n, length = (windows.shape[0], windows.shape[1] - 1)
    vocab, width = model.tokens.weight.shape
    grads = sum(p.numel() for p in model.parameters())
    window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    size = min(n, (budget - grads) // window)
    recompute = size < 1
    if size < n:
        size = max(1, int(size * 0.8))
    for part in windows.split(size):
        if recompute:
            x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length))
            for block in model.blocks:
                x = checkpoint(block, x, use_reentrant=False)
            loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        else:
            loss = next_token_loss(model, part)
        (loss * len(part) / n).backward()


edited(
    "backward_within",
    "large_gradients",
    gradients_in_numbers,
    ("grads = sum", "grads = 4 * sum"),
    ("loss * len(part) / n", "loss / len(windows.split(size))"),
)


@wrong("backward_within", "short_windows")
def assumes_full_context(model, windows, budget):
    vocab, width = model.head.weight.shape
    length = model.positions.num_embeddings
    gradients = sum(parameter.nbytes for parameter in model.parameters())
    per_window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    windows_that_fit = int((budget / 1.1 - gradients) // per_window)
    for part in windows.split(max(windows_that_fit, 1)):
        x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length, device=part.device))
        for block in model.blocks:
            x = block(x) if windows_that_fit >= 1 else checkpoint(block, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        (loss * len(part) / len(windows)).backward()


@wrong("backward_within", "needs_checkpoints")
def recomputes_by_activations_alone(model, windows, budget):
    vocab, width = model.head.weight.shape
    length = windows.shape[1] - 1
    gradients = sum(parameter.nbytes for parameter in model.parameters())
    per_window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    windows_that_fit = int((budget / 1.1 - gradients) // per_window)
    for part in windows.split(max(windows_that_fit, 1)):
        x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length, device=part.device))
        for block in model.blocks:
            x = block(x) if per_window <= budget else checkpoint(block, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        (loss * len(part) / len(windows)).backward()
