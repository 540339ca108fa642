import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

from tests.answers import wrong
from tests.answers.variants import PASSES, edited


@wrong("train_cnn", "cpu_only")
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


@wrong("train_cnn", "no_convolution")
def cnn_is_an_mlp(images, labels):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


@wrong("train_cnn", "not_learning")
def cnn_is_never_trained(images, labels):
    return nn.Sequential(nn.Conv2d(1, 2, 5, stride=4), nn.Flatten(), nn.Linear(72, 10))


edited(
    "train_cnn",
    PASSES,
    cnn_two_blocks_one_cycle,
    ("    epochs = 4", "    model.to(images.device)\n    epochs = 4"),
)
