import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong


@right("clipped_epoch")
def clip_with_utility(model, loader, optimizer, max_norm):
    model.train()
    norms = []
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
        optimizer.step()
    return norms, sum(norm > max_norm for norm in norms) / len(norms)


@right("clipped_epoch")
def clip_by_hand(model, loader, optimizer, max_norm):
    parameters = [p for p in model.train().parameters() if p.requires_grad]

    def step(x, y):
        grads = torch.autograd.grad(F.cross_entropy(model(x), y), parameters)
        norm = torch.cat([g.flatten() for g in grads]).norm()
        for p, g in zip(parameters, grads):
            p.grad = g * (max_norm / norm).clamp(max=1)
        optimizer.step()
        return norm

    norms = torch.stack([step(x, y) for x, y in loader])
    return norms.tolist(), (norms > max_norm).float().mean().item()


@wrong("clipped_epoch", "clips_too_late")
def clip_after_step(model, loader, optimizer, max_norm):
    model.train()
    norms = []
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
    return norms, sum(norm > max_norm for norm in norms) / len(norms)


@wrong("clipped_epoch", "wrong_share")
def clip_share_divided_by_examples(model, loader, optimizer, max_norm):
    model.train()
    norms = []
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
        optimizer.step()
    return norms, sum(norm > max_norm for norm in norms) / len(loader.dataset)


@wrong("clipped_epoch", "parameters_used_up")
def clip_exhausted_parameter_generator(model, loader, optimizer, max_norm):
    model.train()
    parameters = model.parameters()
    norms = []
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        norms.append(nn.utils.clip_grad_norm_(parameters, max_norm).item())
        optimizer.step()
    return norms, sum(norm > max_norm for norm in norms) / len(norms)


@wrong("clipped_epoch", "no_zero_grad")
def clipped_epoch_no_zero(model, loader, optimizer, max_norm):
    model.train()
    norms = []
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
        optimizer.step()
    return norms, sum(norm > max_norm for norm in norms) / len(norms)
