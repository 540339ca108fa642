from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from helpers.checks.modules.layers import build, call, gradients, require_buffer, require_parameter
from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import modules as reference

WIDTH, DEPTH = 4, 3

ResidualStack = Exercise(
    reference.ResidualStack,
    compared=False,
    hints=[
        "Draw it with `show_module`, and draw it again after each repair. Then call it twice in eval mode.",
        "For each attribute, ask what type of value `__setattr__` gets to see. One line has two faults, and "
        "the second shows only once the first is gone. One fault is in `forward`.",
        "The centre is state that is not learned. The layers need a container that is a module, and one "
        "constructor call each. The gains must be wrapped last. And a function knows nothing of the mode.",
    ],
)


@ResidualStack.starter
class GivenStack(nn.Module):
    def __init__(self, centre: Tensor, depth: int) -> None:
        super().__init__()
        width = len(centre)
        self.centre = centre.clone()
        self.layers = [nn.Linear(width, width)] * depth
        self.gains = 0.1 * nn.Parameter(torch.ones(depth))
        self.head = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x - self.centre
        for gain, layer in zip(self.gains, self.layers, strict=True):
            x = x + gain * F.dropout(F.gelu(layer(x)), 0.2)
        return self.head(x)


def _layers(model: Any) -> list[nn.Linear]:
    layers = getattr(model, "layers", None)
    message = "The layers are in a plain Python container, where `parameters()` and `.to` cannot find them."
    require(not isinstance(layers, list | tuple | dict | set), "plain_list", message)
    require(isinstance(layers, nn.Module), "missing_attribute", "Keep the layers in `self.layers`.")
    found = model.layers.named_modules(remove_duplicate=False)
    return [layer for _, layer in found if isinstance(layer, nn.Linear)]


def _stack(answer: Answer, centre: Tensor, depth: int = DEPTH) -> Any:
    model = build(answer, centre, depth)
    layers = _layers(model)
    require(len(layers) == depth, "wrong_depth", f"`layers` holds {len(layers)} linear layers, not {depth}.")
    message = "All the layers are one object, or share one weight. Multiplying a list repeats what is in it."
    require(len({id(layer.weight) for layer in layers}) == depth, "one_layer_repeated", message)
    require_parameter(model, "gains", (depth,))
    require_buffer(model, "centre", tuple(centre.shape))
    size, expected = sum(p.numel() for p in model.parameters()), (len(centre) + 1) * (len(centre) * depth + 1)
    message = f"Your model has {size} numbers to learn. The layers, gains and head have {expected + depth}."
    require(size == expected + depth and hasattr(model, "head"), "wrong_size", message)
    return model


@ResidualStack.case("what is registered")
def registered(answer: Answer, draw: Draw) -> None:
    model = _stack(answer, draw(WIDTH))
    message = "The gains must still start at 0.1."
    require(torch.allclose(model.gains, torch.tensor(0.1)), "gains_start", message)
    first, *others = _layers(model)
    message = "The layers start as copies of each other. Each needs its own random start."
    require(not any(torch.equal(first.weight, other.weight) for other in others), "same_start", message)


def _expected(model: Any, centre: Tensor, x: Tensor) -> Tensor:
    x = x - centre
    for gain, layer in zip(model.gains, _layers(model), strict=True):
        x = x + gain * F.gelu(layer(x))
    return model.head(x)


@ResidualStack.case("eval mode")
def evaluation(answer: Answer, draw: Draw) -> None:
    centre, x = draw(WIDTH), draw(20, WIDTH)
    model = _stack(answer, centre)
    with torch.no_grad():
        model.gains.copy_(draw(DEPTH))
    answer.run(nn.Sequential(model).eval)
    first, second = (call(answer, model, x, (20, 1)) for _ in range(2))
    message = (
        "Something still drops in eval mode. "
        "`eval()` reaches neither a function nor a module made in `forward`."
    )
    require(torch.equal(first, second), "drops_in_eval", message)
    message = "In eval mode, your model no longer computes what the given one does without its dropout."
    require(torch.allclose(first, _expected(model, centre, x), atol=1e-5), "changed_function", message)
    gradients(answer, first, draw(20, 1), **dict(model.named_parameters()))


@ResidualStack.case("training mode")
def training(answer: Answer, draw: Draw) -> None:
    model = _stack(answer, torch.zeros(1), depth=1)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.fill_(1)
    answer.run(model.eval().train)
    # The head adds 1 to an input of 1, so a dropped branch leaves exactly 2.
    branch = call(answer, model, torch.ones(8000, 1)) - 2
    share = (branch == 0).double().mean()
    message = "In training, the output of each GELU must still be dropped with probability 0.2."
    require(abs(share - 0.2) < 0.027, "dropout_changed", message, f"it is dropped {share:.0%} of the time")
    message = "In training, what survives must still be the output of the GELU, divided by 0.8."
    survivor = F.gelu(torch.tensor(2.0)) / 0.8
    require(torch.allclose(branch[branch != 0], survivor, atol=1e-5), "dropout_moved", message)


@ResidualStack.edge_case("loaded into another model, and cast", control=evaluation, explains_crash=True)
def state_left_behind(answer: Answer, draw: Draw) -> None:
    """It goes wrong when another model loads this one's state dict, and is cast to float64. Every tensor that
    `forward` uses must be loaded and cast with the model."""
    zeros = torch.zeros(WIDTH)
    source, target = (_stack(answer, centre).eval() for centre in (draw(WIDTH), zeros))
    answer.run(target.load_state_dict, source.state_dict())
    message = (
        "Loading a state dict overwrites the tensor that the caller gave as `centre`. Keep a copy of it."
    )
    require(not zeros.any(), "centre_not_copied", message)
    x = draw(5, WIDTH)
    expected, found = call(answer, source, x, (5, 1)), call(answer, target.double(), x.double(), (5, 1))
    message = "A model that loads this one's state dict does not compute the same."
    require(torch.allclose(found.float(), expected, atol=1e-5), "state_left_behind", message)
