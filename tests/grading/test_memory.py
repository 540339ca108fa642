import copy

import pytest
import torch
from torch.profiler import profile

from helpers.gpt import GPT, next_token_loss
from helpers.grading.memory import LiveBytes


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_new_storages_count_until_they_are_freed(device):
    old, held = torch.ones(1000, device=device), torch.ones(10, device=device)
    with LiveBytes([held, held[2:]]) as memory:
        old.mul_(2).view(10, 100)
        assert memory.now == 40
        memory.mark("doubling")
        view = (old * 2)[:1]
        assert memory.now == 4040
        del view
    assert (memory.now, memory.peak, memory.marks) == (40, 4040, [("doubling", 2)])


def test_a_deep_copy_counts_the_whole_storage_and_a_write_counts_nothing():
    old, pixels = torch.ones(1000), torch.zeros(2, 50, dtype=torch.uint8)
    with LiveBytes() as memory:
        pixels[0].copy_(pixels[1])
        shallow = copy.copy(old)
        assert memory.now == 0
        deep = copy.deepcopy(shallow[:1])
        assert memory.now == 4000
        del deep
    assert (memory.now, memory.peak) == (0, pytest.approx(4000, abs=4))


def test_the_peak_of_a_step_agrees_with_the_allocator():
    model, windows = GPT(50, 32, 64, 4, 3), torch.randint(50, (16, 33))
    with LiveBytes() as memory:
        next_token_loss(model, windows).backward()
    model.zero_grad()
    with profile(profile_memory=True) as run:
        next_token_loss(model, windows).backward()
    events = sorted(run.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    changes = torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"])
    assert memory.peak == pytest.approx(changes.cumsum(0).max().item(), rel=0.03)
