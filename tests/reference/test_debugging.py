import copy
import random
import time

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from helpers.checks import find_exercise
from helpers.data import spiral
from helpers.debugging import live_growth
from helpers.grading import grade
from helpers.reference import debugging


def test_the_item_map_follows_the_gradient_worked_out_by_hand():
    table = nn.Embedding.from_pretrained(torch.tensor([[0.0], [0.5], [3.0]]), freeze=False)
    batch = torch.tensor([0, 0, 2, 0]), torch.tensor([1, 1, 2, 2]), torch.tensor([True, False, True, False])
    assert debugging.train_item_map(table, [batch], 1.0) == [pytest.approx((0.25 + 2.25) / 4)]
    assert_close(table.weight.detach(), torch.tensor([[-0.5], [1.0], [3.0]]))


def test_the_diary_keeps_one_example_a_step():
    model, diary = nn.Linear(5, 3), []

    def step():
        diary.extend(debugging.train_with_diary(model, [(torch.randn(9, 5), torch.randint(3, (9,)))], 0.1))

    assert list(live_growth(step).values()) == [5 * 4]


def test_the_shards_give_one_model_whatever_the_disk_does():
    x, y, start = torch.randn(8, 4, 5), torch.randint(3, (8, 4)), nn.Linear(5, 3)

    def weights(seed):
        model = copy.deepcopy(start)
        debugging.train_on_shards(model, lambda n: time.sleep(random.random() / 200) or (x[n], y[n]), 8, seed)
        return model.weight

    assert torch.equal(weights(1), weights(1)) and not torch.equal(weights(1), weights(2))


def test_the_leveller_follows_the_example_in_its_prompt():
    x, level = torch.tensor([1.0, -5.0, 9.0]), torch.tensor(1.0)
    assert_close(debugging.make_leveller(50.0)(x, level), torch.tanh(x / 2))
    assert level == 2


def test_the_repaired_loop_learns_and_the_given_one_does_not():
    torch.manual_seed(0)
    x, y = spiral(50, turns=0.5)
    for train, learns in [
        (debugging.train_from_scratch, True),
        (find_exercise("train_from_scratch").broken, False),
    ]:
        model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 3))
        train(model, x, y, 60, 0.5, 20)
        assert ((model(x).argmax(1) == y).float().mean() > 0.8) == learns


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("train_item_map", "still_nan"),
        ("train_with_diary", "keeps_batches"),
        ("train_on_shards", "order_varies"),
        ("make_leveller", "update_dropped"),
        ("train_from_scratch", "labels_mismatched"),
    ],
)
def test_each_given_program_has_its_bug_under_another_seed(name, mistake):
    exercise = find_exercise(name)
    assert grade(exercise, lambda *arguments: exercise.broken(*arguments), seed=5).mistake == mistake
