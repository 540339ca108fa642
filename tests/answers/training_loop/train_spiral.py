import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from tests.answers import wrong
from tests.answers.variants import PASSES, edited


@wrong("train_spiral", "cpu_only")
def spiral_wider_and_longer(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "cpu_only")
def spiral_full_batch_tanh(points, labels):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 5))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=800)
    for _ in range(800):
        F.cross_entropy(model(points), labels).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return model.eval()


edited(
    "train_spiral",
    "not_shuffled",
    spiral_wider_and_longer,
    (
        "DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)",
        "DataLoader(TensorDataset(points, labels), batch_size=50)",
    ),
)
edited(
    "train_spiral",
    "linear_model",
    spiral_wider_and_longer,
    ("nn.ReLU(), nn.Linear(64, 64), nn.ReLU()", "nn.Linear(64, 64)"),
)
edited("train_spiral", "no_zero_grad", spiral_wider_and_longer, ("            optimizer.zero_grad()\n", ""))
edited("train_spiral", "too_few_outputs", spiral_wider_and_longer, ("nn.Linear(64, 5)", "nn.Linear(64, 3)"))
edited(
    "train_spiral", "too_few_steps", spiral_wider_and_longer, ("for _ in range(100):", "for _ in range(3):")
)
edited("train_spiral", "no_step", spiral_wider_and_longer, ("            optimizer.step()\n", ""))
edited(
    "train_spiral",
    "underfits",
    spiral_wider_and_longer,
    (
        "(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5)",
        "(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 5)",
    ),
    ("for _ in range(100):", "for _ in range(40):"),
)
edited(
    "train_spiral",
    "wrong_type",
    spiral_wider_and_longer,
    ("for _ in range(100):", "for _ in range(3):"),
    ("return model", "return model, optimizer"),
)


@wrong("train_spiral", "linear_model")
def spiral_one_point_at_a_time(points, labels):
    model = nn.Linear(2, 5)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i in torch.randperm(len(points))[:150]:
        model.zero_grad(set_to_none=False)
        F.cross_entropy(model(points[i]), labels[i]).backward()
        optimizer.step()
    return model


@wrong("train_spiral", "last_arm_missing")
def spiral_holds_out_the_end(points, labels):
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(400):
        optimizer.zero_grad()
        F.cross_entropy(model(points[:800]), labels[:800]).backward()
        optimizer.step()
    return model


edited(
    "train_spiral",
    PASSES,
    spiral_full_batch_tanh,
    ("nn.Linear(64, 5))", "nn.Linear(64, 5)).to(points.device)"),
)
