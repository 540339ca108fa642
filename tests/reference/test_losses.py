import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.reference import (
    losses,
)
from tests.reference.shared import assert_same_with_gradient, seeds

scales = st.sampled_from([1.0, 50.0, 3000.0])


@given(seeds, scales, st.integers(-3, 2))
def test_softmax(seed, scale, dim):
    torch.manual_seed(seed)
    x = scale * torch.randn(2, 3, 4).double()
    x[0, 0, 0] = -torch.inf
    assert_same_with_gradient(lambda x: losses.softmax(x, dim), lambda x: x.softmax(dim), x)


@given(seeds, scales, st.sampled_from([-100, 0, 255]), st.floats(0, 1))
def test_cross_entropy(seed, scale, ignored, smoothing):
    torch.manual_seed(seed)
    targets = torch.tensor([1, ignored, *torch.randint(4, (4,))])
    assert_same_with_gradient(
        lambda x: losses.cross_entropy(x, targets, ignored, smoothing),
        lambda x: F.cross_entropy(x, targets, ignore_index=ignored, label_smoothing=smoothing),
        scale * torch.randn(6, 4).double(),
    )


@given(seeds, st.sampled_from([0.0, 1.0, 3000.0]), st.floats(0.1, 5))
def test_binary_cross_entropy(seed, scale, weight):
    torch.manual_seed(seed)
    y, pos_weight = torch.rand(3, 2).double(), torch.tensor(weight, dtype=torch.float64)
    assert_same_with_gradient(
        lambda x: losses.binary_cross_entropy(x, y, weight),
        lambda x: F.binary_cross_entropy_with_logits(x, y, pos_weight=pos_weight),
        scale * torch.randn(3, 2).double(),
    )


def test_loss_and_confidence(problem):
    model, x, y = problem
    loss, confidence = losses.loss_and_confidence(model, x, y)
    assert_close(loss, nn.CrossEntropyLoss()(model(x), y))
    assert_close(-confidence.log(), F.cross_entropy(model(x), model(x).argmax(1), reduction="none"))
