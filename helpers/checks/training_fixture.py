"""Shared by the checks on training: a tiny model that records how it is trained."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from helpers.grading import Answer, Draw, require

FEATURES, CLASSES = 4, 3
LossFn = Callable[[Tensor, Tensor], Tensor]
MicroBatches = list[tuple[Tensor, Tensor]]


def make_loader(draw: Draw, samples: int, batch_size: int, **options: Any) -> DataLoader:
    data = TensorDataset(2 * draw(samples, FEATURES), draw.integers(CLASSES, samples))
    return DataLoader(data, batch_size, **options)


def leave_old_gradients(model: nn.Module, value: float = 1.0) -> None:
    for parameter in model.parameters():
        parameter.grad = torch.full_like(parameter, value)


class _HalvedInTraining(nn.Module):
    """Stands in for dropout: it shows the mode, yet draws no random numbers."""

    def forward(self, x: Tensor) -> Tensor:
        return x / 2 if self.training else x


class Network(nn.Sequential):
    """Reports each forward pass. A hook would miss a direct call of `model.forward`."""

    report: Callable[[Any, Tensor, Tensor], None] | None = None

    def forward(self, x: Tensor) -> Tensor:
        output = super().forward(x)
        if self.report:
            self.report(self, x, output)
        return output


@dataclass(frozen=True)
class ForwardPass:
    model_flag: bool  # `model.training`, which an answer can set without reaching the layers.
    training: bool
    recorded: bool
    dtype: torch.dtype


class TrainingFixture:
    """A model, an optimizer, and the order in which an answer used them."""

    def __init__(self, *, batch_norm: bool = False, tokens: bool = False, **sgd_options: Any) -> None:
        first = (nn.EmbeddingBag if tokens else nn.Linear)(FEATURES, 6)
        middle = [nn.BatchNorm1d(6)] if batch_norm else []
        self.model = Network(first, *middle, nn.Tanh(), _HalvedInTraining(), nn.Linear(6, CLASSES))
        self.optimizer = torch.optim.SGD(self.model.parameters(), **{"lr": 0.5, **sgd_options})
        self.events: list[str] = []
        self.forwards: list[ForwardPass] = []
        self.inputs: list[Tensor] = []
        self._start = self.state()
        self._piled_up = False
        # Closures, and not bound methods, so that a deep copy of the model still reports here.
        self.model.report = lambda model, x, output: self._on_forward(model, x, output)
        self.optimizer.register_step_post_hook(lambda *_: self._on_step())

    def _on_forward(self, model: Any, x: Tensor, output: Tensor) -> None:
        self.inputs.append(x)
        self.events.append("forward")
        modes = model.training, model[-2].training
        self.forwards.append(ForwardPass(*modes, output.requires_grad, output.dtype))
        if output.requires_grad:
            output.register_hook(lambda _: self._on_backward())

    def _has_gradient(self) -> bool:
        return any(p.grad is not None and p.grad.any() for p in self.model.parameters())

    def _on_backward(self) -> None:
        self._piled_up |= "step" in self.events and self._has_gradient()
        self.events.append("backward")

    def _on_step(self) -> None:
        self.events.append("step" if self._has_gradient() else "empty step")

    def with_old_gradients(self, value: float = 1.0) -> Self:
        leave_old_gradients(self.model, value)
        return self

    @property
    def steps(self) -> list[str]:
        return [event for event in self.events if event.endswith("step")]

    def state(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def changes(self) -> dict[str, Tensor]:
        return {f"change in {name}": value - self._start[name] for name, value in self.state().items()}

    def require_mode(self, *, training: bool) -> None:
        call, mode = ("train", "training") if training else ("eval", "eval")
        message = (
            f"`model.training` is {training}, but its layers are in the other mode. "
            f"Only `model.{call}()` reaches them."
        )
        only_flag = any(f.model_flag == training != f.training for f in self.forwards)
        require(not only_flag, "only_sets_flag", message)
        message = (
            f"The model runs outside {mode} mode, so dropout and batch norm misbehave. See `model.{call}()`."
        )
        require(all(f.training == training for f in self.forwards), f"not_in_{call}_mode", message)

    def require_steps(self, answer: Answer, due: int) -> None:
        """Name what is wrong with the order or the number of forward, backward and step."""
        events, steps = self.events, self.steps
        seen = f"what ran: {', '.join(events[:9]) or 'nothing'}{', ...' * (len(events) > 9)}"
        require("forward" in events, "no_forward", "The model was never called.", seen)
        message = "No backward pass runs, so there are no gradients."
        require("backward" in events, "no_backward", message, seen)
        require(steps, "no_step", "The optimizer that you are given never takes a step.", seen)
        message = (
            "`optimizer.step()` comes before `backward()`, when this batch's gradients do not exist yet."
        )
        require(events.index("backward") < events.index(steps[0]), "step_before_backward", message, seen)
        message = (
            "When `optimizer.step()` runs, the model has no gradients to apply. They have to stay in "
            "`.grad` from `backward()` until the step."
        )
        require("step" in steps, "erases_gradients", message, seen)
        message = f"You take {len(steps)} optimizer step(s), where {due} are due."
        ends_early = len(steps) < due and events.count("forward") < due
        require(not ends_early, "skips_batches", f"{message} Some batches never reach the model.", seen)
        require(len(steps) == due, "wrong_step_count", message, seen)
        if self._piled_up:
            answer.suspect("no_zero_grad", "The gradients are not cleared between steps, so they pile up.")


def plain_step(model: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor, y: Tensor) -> float:
    """For known mistakes that go wrong elsewhere."""
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss.item()
