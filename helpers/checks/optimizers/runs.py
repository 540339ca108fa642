"""Run an answer that is an optimizer on drawn gradients, with PyTorch's own optimizers barred."""

from collections.abc import Container
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from helpers.grading import Answer, Bar, Draw, require
from helpers.grading.values.formatting import brief

CLASSES = ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD"]
CLASSES += ["Rprop", "SparseAdam", "Adafactor", "Muon", "LBFGS"]
NAME_PATTERNS = ["{}", "_single_tensor_{}", "_multi_tensor_{}", "_fused_{}", "_fused_{}_"]
FUNCTIONS = [pattern.format(name.lower()) for name in CLASSES for pattern in NAME_PATTERNS]
NO_OPTIMIZERS = Bar(
    [*CLASSES, "sparse_adam", *FUNCTIONS],
    "Inherit from `torch.optim.Optimizer` itself, and write the update with tensor operations.",
)


class Run:
    """Parameters, and the answer's optimizer for them. `seen` has their values after each step."""

    def __init__(
        self, answer: Answer, draw: Draw, *shapes: tuple[int, ...], dtype: torch.dtype = torch.float32
    ) -> None:
        self._answer, self._draw = answer, draw
        self.parameters = [nn.Parameter(draw(*shape, dtype=dtype)) for shape in shapes or [(3,)]]
        self.seen: dict[str, dict[str, Tensor]] = {}

    def build(self, *args: Any, groups: Any = None, **options: Any) -> "Run":
        self.optimizer = self._answer(list(self.parameters) if groups is None else groups, *args, **options)
        self._call = len(self._answer.calls) - 1
        message = "Your class must inherit from `torch.optim.Optimizer`."
        require(isinstance(self.optimizer, Optimizer), "not_an_optimizer", message)
        message = "Pass the parameters and a dict of the settings to `super().__init__`."
        require(hasattr(self.optimizer, "param_groups"), "no_super_init", message)
        message = 'Schedulers look for the rate in each group, under the key "lr", and yours is not there.'
        require(all("lr" in group for group in self.optimizer.param_groups), "no_lr_in_groups", message)
        return self

    def step(
        self, times: int = 1, *, missing: Container[int] = (), scale: float = 1.0, refill: bool = False
    ) -> Any:
        """`missing` numbers the parameters with no gradient. `refill` writes into the old `.grad` tensors."""
        for _ in range(times):
            given = [scale * self._draw(*p.shape, dtype=p.dtype) for p in self.parameters]
            for number, (parameter, gradient) in enumerate(zip(self.parameters, given, strict=True)):
                if refill and parameter.grad is not None:
                    parameter.grad.copy_(gradient)
                else:
                    parameter.grad = None if number in missing else gradient.clone()
            if len(given) == 1:  # So that the learner can redo the case by hand.
                shown = f"\n  gradient in step {len(self.seen) + 1}: {brief(given[0])}"
                self._answer.calls[self._call] += shown
            self._answer.run(self.optimizer.step)
            for number, (parameter, gradient) in enumerate(zip(self.parameters, given, strict=True)):
                self._require_gradient(parameter, None if number in missing else gradient)
            values = {f"parameter {n}": p.detach().clone() for n, p in enumerate(self.parameters, 1)}
            self.seen[f"after step {len(self.seen) + 1}"] = values
        return self.seen

    def _require_gradient(self, parameter: Tensor, given: Tensor | None) -> None:
        found = parameter.grad
        message = (
            "`step` clears or creates a `.grad`. Leave it as it was: clearing is the job of `zero_grad`."
        )
        require((found is None) == (given is None), "clears_gradient", message)
        if found is not None and given is not None:
            message = (
                "`step` changes `.grad`. Look for an in-place operation, such as `+=`, on the gradient or on "
                "something that is the same tensor under another name."
            )
            require(torch.equal(found, given), "changes_gradient", message, f"in step {len(self.seen) + 1}")


def first_step(answer: Answer, draw: Draw, **options: Any) -> object:
    run = Run(answer, draw).build(**options)
    before = run.parameters[0].detach().clone()
    run.step()
    message = (
        "The parameter does not move. It must be changed in place: an assignment such as `p = p - ...` "
        "only gives a name to a new tensor."
    )
    require(not torch.equal(before, run.parameters[0]), "does_not_move", message)
    return run.seen
