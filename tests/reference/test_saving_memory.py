import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.checks.saving_memory.backward_within import DEEP
from helpers.checks.saving_memory.memory_remedies import peak_with
from helpers.gpt import GPT, Block, next_token_loss
from helpers.grading.memory import LiveBytes
from helpers.reference import saving_memory as reference

sizes = st.lists(st.integers(1, 9), min_size=1, max_size=5)


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@given(sizes)
def test_an_accumulated_step_is_a_step_on_the_joined_batch(sizes):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 4)).double()
    theirs = copy.deepcopy(ours)
    x, y = torch.randn(sum(sizes), 3).double(), torch.randint(4, (sum(sizes),))
    parts = list(zip(x.split(sizes), y.split(sizes), strict=True))
    found = reference.accumulated_step(ours, torch.optim.SGD(ours.parameters(), 0.5), F.cross_entropy, parts)
    loss = F.cross_entropy(theirs(x), y)
    loss.backward()
    torch.optim.SGD(theirs.parameters(), 0.5).step()
    assert found == pytest.approx(loss.item())
    assert_close(ours.state_dict(), theirs.state_dict())


@given(sizes, st.sampled_from([0.01, 100.0]))
def test_a_padded_step_is_a_clipped_step_on_the_joined_batch(sizes, max_norm):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(6, 3), nn.Linear(3, 6)).double()
    theirs = copy.deepcopy(ours)
    ids, targets = torch.randint(6, (2, sum(sizes), 4))
    targets[1:][torch.rand(sum(sizes) - 1, 4) < 0.7] = -100
    parts = list(zip(ids.split(sizes), targets.split(sizes), strict=True))
    reference.padded_step(ours, torch.optim.SGD(ours.parameters(), 0.5), parts, max_norm)
    F.cross_entropy(theirs(ids).mT, targets).backward()
    nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
    torch.optim.SGD(theirs.parameters(), 0.5).step()
    assert_close(ours.state_dict(), theirs.state_dict())


@settings(max_examples=15)
@given(st.sampled_from([0.0, 0.3]), st.booleans(), st.booleans())
def test_recomputing_changes_neither_gradients_nor_later_random_numbers(dropout, input_trains, frozen):
    def run(call):
        torch.manual_seed(0)
        block, x = Block(8, 2, dropout), torch.randn(2, 5, 8, requires_grad=input_trains)
        block.key.requires_grad_(not frozen)
        out = call(block, call(block, x))
        out.square().sum().backward()
        return out, x.grad, gradients(block), torch.rand(3)

    ours = run(lambda block, x: reference.Recompute.apply(block, x, *block.parameters()))
    assert_close(ours, run(lambda block, x: block(x)))


@settings(max_examples=8)
@given(st.integers(1, 4), st.integers(400_000, 4_000_000))
def test_the_gradient_is_the_plain_one_and_the_budget_is_kept(batch, allowed):
    torch.manual_seed(0)
    ours, windows = GPT(**DEEP), torch.randint(20, (batch, 129))
    theirs = copy.deepcopy(ours)
    with LiveBytes() as memory:
        reference.backward_within(ours, windows, allowed)
    next_token_loss(theirs, windows).backward()
    assert memory.peak <= allowed
    assert_close(gradients(ours), gradients(theirs))


@pytest.mark.parametrize(("key", "effect"), reference.memory_remedies().items())
def test_no_remedy_is_a_close_call(key, effect):
    setting, remedy = key.split(": ")
    left = peak_with(setting, remedy) / peak_with(setting, "")
    assert left < 2 / 3 if effect == "falls" else 0.9 < left < 1.1
