import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from helpers.reference import (
    fashion_mnist,
    mixed_precision,
    training_loop,
)


def sgd(model, lr=0.5):
    return torch.optim.SGD(model.parameters(), lr)


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def gradient_step(model, x, y, lr, max_norm=torch.inf):
    """Where one step takes the weights, and the gradient's norm, worked out with no optimizer."""
    gradient = torch.cat(
        [g.flatten() for g in torch.autograd.grad(F.cross_entropy(model(x), y), model.parameters())]
    )
    return weights(model) - lr * gradient * min(1, max_norm / gradient.norm()), gradient.norm().item()


@pytest.mark.parametrize("batch_size", [1, 4, 11])
def test_epoch_figures_do_not_depend_on_the_batch_size(problem, batch_size):
    model, x, y = problem
    loader, loss = DataLoader(TensorDataset(x, y), batch_size), F.cross_entropy(model(x), y).item()
    accuracy = (model(x).argmax(1) == y).float().mean().item()
    assert training_loop.evaluate(model, loader, F.cross_entropy) == pytest.approx((loss, accuracy))
    assert training_loop.train_one_epoch(model, loader, F.cross_entropy, sgd(model, 0)) == pytest.approx(loss)


@pytest.mark.parametrize(
    ("train", "max_norm"),
    [
        (lambda m, loader, o: training_loop.train_one_epoch(m, loader, F.cross_entropy, o), torch.inf),
        (lambda m, loader, o: fashion_mnist.overfit_one_batch(m, loader, o, 99.0, 5), torch.inf),
        (lambda m, loader, o: fashion_mnist.train_with_step_lr(m, loader, o, 1, 1, 0.1), torch.inf),
        (lambda m, loader, o: fashion_mnist.clipped_epoch(m, loader, o, 0.1), 0.1),
        (
            lambda m, b, o: training_loop.fit(m, b, b[0], o, torch.optim.lr_scheduler.StepLR(o, 1), 1, 0.1),
            0.1,
        ),
        (
            lambda m, b, o: mixed_precision.amp_step(
                m, o, torch.GradScaler("cpu", 64), F.cross_entropy, *b[0], 0.1
            ),
            0.1,
        ),
    ],
)
def test_one_batch_gives_one_gradient_step(problem, train, max_norm):
    model, x, y = problem
    expected, _ = gradient_step(model, x, y, 0.5, max_norm)
    train(model, [(x, y)], sgd(model))
    assert_close(weights(model), expected, atol=1e-4, rtol=0)


def test_logged_norms_and_rates(problem):
    model, x, y = problem
    _, norm = gradient_step(model, x, y, 0.5)
    assert fashion_mnist.clipped_epoch(model, [(x, y)], sgd(model), 0.1) == (pytest.approx([norm]), 1.0)
    assert fashion_mnist.train_with_step_lr(model, [(x, y)], sgd(model), 3, 2, 0.5) == [0.5, 0.5, 0.25]
