import itertools

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR, StepLR

from tests.answers import right, wrong

LAYERS = [
    "nn.Conv2d(1, 8, 5)",
    "nn.MaxPool2d(2)",
    "nn.Conv2d(8, 16, 3, padding=2)",
    "nn.Conv2d(16, 20, 3, stride=2, padding=1)",
    "nn.AvgPool2d(2)",
    "nn.Flatten()",
]


@right("layer_shapes")
def shapes_by_formula():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 14, 14), (20, 7, 7), (20, 3, 3), (180,)]))


@wrong("layer_shapes", "odd_size")
def shapes_pool_rounds_up():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 14, 14), (20, 7, 7), (20, 4, 4), (320,)]))


@wrong("layer_shapes", "padding")
def shapes_pad_one_side():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 12, 12), (20, 6, 6), (20, 3, 3), (180,)]))


@wrong("layer_shapes", "no_padding")
def shapes_forget_plus_one():
    return dict(zip(LAYERS, [(8, 23, 23), (8, 11, 11), (16, 12, 12), (20, 5, 5), (20, 2, 2), (80,)]))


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


@wrong("train_with_step_lr", "steps_per_batch")
def step_lr_stepped_every_batch(model, loader, optimizer, epochs, step_size, gamma):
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


@wrong("train_with_step_lr", "logs_next_rate")
def step_lr_recorded_after_scheduler_step(model, loader, optimizer, epochs, step_size, gamma):
    model.train()
    scheduler = StepLR(optimizer, step_size, gamma)
    rates = []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        scheduler.step()
        rates.append(scheduler.get_last_lr()[0])
    return rates


@wrong("train_with_step_lr", "never_decays")
def step_lr_new_scheduler_each_epoch(model, loader, optimizer, epochs, step_size, gamma):
    model.train()
    rates = []
    for _ in range(epochs):
        scheduler = StepLR(optimizer, step_size, gamma)
        rates.append(optimizer.param_groups[0]["lr"])
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        scheduler.step()
    return rates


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


@right("train_cnn")
def cnn_two_blocks_one_cycle(images, labels):
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)),
    )
    epochs = 4
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    scheduler = OneCycleLR(optimizer, 3e-3, epochs * -(-len(labels) // 64))
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            F.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            scheduler.step()
    return model


@wrong("train_cnn", "no_step")
def cnn_never_calls_optimizer_step(images, labels):
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(676, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for batch in torch.randperm(len(labels)).split(256):
        optimizer.zero_grad()
        F.cross_entropy(model(images[batch]), labels[batch]).backward()
    return model


@wrong("train_cnn")
def cnn_normalises_twice(images, labels):
    images = (images / 255 - 0.2860) / 0.3530
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(676, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for batch in torch.randperm(len(labels)).split(128):
        optimizer.zero_grad()
        F.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    return model


@wrong("train_cnn", "double_softmax")
def cnn_ends_in_softmax(images, labels):
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(676, 10), nn.Softmax(dim=1)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for batch in torch.randperm(len(labels)).split(128):
        optimizer.zero_grad()
        F.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    return model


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


@wrong("train_with_step_lr", "no_zero_grad")
def train_with_step_lr_no_zero(model, loader, optimizer, epochs, step_size, gamma):
    model.train()
    scheduler = StepLR(optimizer, step_size, gamma)
    rates = []
    for _ in range(epochs):
        rates.append(optimizer.param_groups[0]["lr"])
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        scheduler.step()
    return rates


@wrong("clipped_epoch", "no_zero_grad")
def clipped_epoch_no_zero(model, loader, optimizer, max_norm):
    model.train()
    norms = []
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
        optimizer.step()
    return norms, sum(norm > max_norm for norm in norms) / len(norms)


@wrong("train_cnn", "no_convolution")
def cnn_is_an_mlp(images, labels):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


@wrong("train_cnn", "not_learning")
def cnn_is_never_trained(images, labels):
    return nn.Sequential(nn.Conv2d(1, 2, 5, stride=4), nn.Flatten(), nn.Linear(72, 10))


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
