"""Shared by the exercises that return a trained model: score it, and explain a low score."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from helpers.grading import Answer, require


def accuracy_of(answer: Answer, model: object, x: Tensor, y: Tensor, classes: int) -> float:
    """Score a returned model as its user would: in eval mode, on data that it has not seen."""
    require(model is not None, "no_return", "Your function returns None. Return the trained model.")
    message = f"Return the trained `nn.Module` alone, not a {type(model).__name__}."
    require(isinstance(model, nn.Module), "wrong_type", message)
    assert isinstance(model, nn.Module)
    device = next((parameter.device for parameter in model.parameters()), x.device)
    correct = 0
    for inputs, labels in zip(x.split(500), y.split(500), strict=True):
        with torch.no_grad(), answer.running():
            logits = model.eval()(inputs.to(device))
        shape = tuple(getattr(logits, "shape", ()))
        message = f"For {len(inputs)} inputs your model's output has shape {shape}, not one score per class."
        require(shape == (len(inputs), classes), "wrong_output_shape", message)
        message = "Your model's outputs are not finite. The usual cause is a learning rate that is too high."
        require(logits.isfinite().all(), "diverged", message)
        correct += int((logits.argmax(-1).cpu() == labels).sum())
    return correct / len(y)


@dataclass
class TrainingLog:
    """What an answer's loop was seen to do. It is consulted only when the model falls short."""

    steps: int = 0
    steps_with_gradients: int = 0
    fresh_gradients: int = 0
    piled_gradients: int = 0
    losses: int = 0
    single_class_batches: int = 0
    losses_of_probabilities: int = 0

    def name_any_fault(self, fewest_steps: int) -> None:
        message = "A loss is computed, but no `torch.optim` optimizer ever takes a step."
        require(self.steps or not self.losses, "no_step", message)
        message = "The gradients are never cleared, so each step also applies those of all earlier batches."
        require(self.fresh_gradients or not self.piled_gradients, "no_zero_grad", message)
        message = (
            "The optimizer never finds a gradient. It needs this model's parameters, with what `backward()` "
            "left in their `.grad`."
        )
        require(not self.steps or self.steps_with_gradients, "no_gradients", message)
        message = "Most batches hold a single class, and each undoes the one before. Shuffle the samples."
        require(self.single_class_batches <= self.losses / 2, "not_shuffled", message)
        message = "The loss gets probabilities, and applies softmax again. The model should return logits."
        require(self.losses_of_probabilities <= self.losses / 2, "double_softmax", message)
        message = f"You take only {self.steps} optimizer steps. Train for longer."
        require(not 0 < self.steps < fewest_steps, "too_few_steps", message)


@contextmanager
def watching_training() -> Iterator[TrainingLog]:
    log, cross_entropy, hooks = TrainingLog(), F.cross_entropy, ExitStack()

    def before_accumulating(parameter: Tensor) -> None:
        is_fresh = parameter.grad is None or not parameter.grad.any()
        log.fresh_gradients += is_fresh
        log.piled_gradients += not is_fresh

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        trained = [p for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if trained and not log.steps_with_gradients and trained[-1].requires_grad:
            hooks.enter_context(trained[-1].register_hook(lambda _: before_accumulating(trained[-1])))
        log.steps += 1
        log.steps_with_gradients += bool(trained)

    def logged_cross_entropy(input: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        log.losses += 1
        log.single_class_batches += target.numel() > 1 and bool((target == target[0]).all())
        log.losses_of_probabilities += bool((input >= 0).all() and ((input.sum(-1) - 1).abs() < 1e-3).all())
        return cross_entropy(input, target, *args, **kwargs)

    with (
        hooks,
        register_optimizer_step_post_hook(after_step),
        mock.patch.object(F, "cross_entropy", logged_cross_entropy),
    ):
        yield log
