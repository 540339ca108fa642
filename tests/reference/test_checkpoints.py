import random
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from helpers.reference import checkpoints


@given(
    st.lists(st.sampled_from([1.0, 1.5, 2.0, 3.0, torch.nan]), max_size=9), st.integers(1, 3), st.booleans()
)
def test_early_stopping_fires_when_the_plateau_scheduler_would(losses, patience, has_delta):
    model, delta = nn.Linear(1, 1), 0.5 * has_delta
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, patience=patience - 1, threshold=delta, threshold_mode="abs"
    )
    stopper = checkpoints.EarlyStopping(patience, delta)
    for loss in [4.0, *losses]:
        nn.init.constant_(model.bias, loss)
        plateau.step(loss)
        stops = stopper.update(loss, model)
        assert stops == (optimizer.param_groups[0]["lr"] < 1)
        if stops:
            break
    stopper.restore(model)
    assert model.bias.item() == plateau.best


@settings(max_examples=15)
@given(st.lists(st.integers(0, 120), min_size=1, max_size=6).map(sorted), st.integers(1, 4))
def test_rotation_keeps_the_latest(steps, keep):
    with tempfile.TemporaryDirectory() as folder:
        for step in steps:
            checkpoints.save_rotating({"step": step}, Path(folder), step, keep)
        found = sorted(torch.load(path)["step"] for path in Path(folder).iterdir())
    assert found == sorted(set(steps))[-keep:]


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_a_repeatable_run_depends_on_its_seed_alone(seed):
    def weights():
        sentences = [["a", "fine", "film"], ["a", "dull", "film"], ["fine"]]
        build = lambda words: nn.EmbeddingBag(words, 2)  # noqa: E731
        return checkpoints.repeatable_run(build, sentences, torch.tensor([1, 0, 1]), seed).weight

    assert checkpoints.audit_randomness(weights) == []


@given(st.sets(st.sampled_from(["numpy", "python", "torch"])))
def test_the_audit_finds_the_sources_that_a_function_is_built_from(used):
    draws = {"numpy": np.random.rand, "python": random.random, "torch": lambda: torch.rand(()).item()}
    found = checkpoints.audit_randomness(lambda: torch.tensor([draws[name]() for name in used]))
    assert found == sorted(used)


@settings(max_examples=12)
@given(st.sets(st.integers(0, 8), max_size=3).map(sorted), st.integers(2, 7))
def test_a_resumed_run_equals_a_plain_loop(stops, batch_size):
    x, y = torch.linspace(-1, 1, 21).view(7, 3), torch.arange(7) % 2

    def build(seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(3, 5), nn.Dropout(), nn.Linear(5, 2))
        optimizer = torch.optim.AdamW(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)

    plain, optimizer, scheduler = build(0)
    batches = (batch for _ in range(9) for batch in torch.randperm(7).split(batch_size))
    for _, batch in zip(range(9), batches, strict=False):
        optimizer.zero_grad()
        F.cross_entropy(plain(x[batch]), y[batch]).backward()
        optimizer.step()
        scheduler.step()
    with tempfile.TemporaryDirectory() as folder:
        for seed, stop in enumerate([*stops, 9]):
            parts = build(seed)
            checkpoints.train_resumably(*parts, x, y, batch_size, stop, Path(folder) / "run.pt")
    assert all(map(torch.equal, parts[0].parameters(), plain.parameters()))
