from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from helpers.grading import Answer, Draw, require


class Residual(nn.Module):
    """As in a ResNet: defined in another order than it runs, with one in-place ReLU that runs twice."""

    def __init__(self) -> None:
        super().__init__()
        self.relu = nn.ReLU(inplace=True)
        self.second, self.first = nn.Linear(5, 4), nn.Linear(4, 5)

    def forward(self, x: Tensor) -> Tensor:
        out = self.second(self.relu(self.first(x)))
        out += x
        return self.relu(out)


class Backwards(nn.Module):
    """Runs its layers in the opposite order to that in which they are registered."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(reversed(layers))

    def forward(self, x: Tensor) -> Tensor:
        for layer in reversed(self.layers):
            x = layer(x)
        return x


def plain() -> nn.Sequential:
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2, bias=False))


def _nested() -> nn.Sequential:
    return nn.Sequential(OrderedDict(body=plain(), head=nn.Sequential(nn.Linear(2, 7))))


def require_no_hooks_left(answer: Answer, draw: Draw, *arguments: Any) -> None:
    for width, mistake, when in [(3, "leaves_hooks", "call"), (9, "leaves_hooks_on_error", "error")]:
        model = nn.Sequential(nn.ReLU(), nn.Linear(3, 2), nn.ReLU())
        for module in model.modules():
            module.register_forward_hook(lambda *_: None)
        outcome = answer.catching((RuntimeError,), model, draw(6, width), *arguments)
        counts = [len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules()]
        require(
            min(counts) == 1 or max(counts) > 1, "removes_other_hooks", "You remove someone else's hooks."
        )
        require(max(counts) == 1, mistake, f"After the {when}, your hooks are still on the model.")
        message = f"After the {when}, the model is left in eval mode. It arrived in training mode."
        require(model.training, f"changes_mode_after_{when}", message)
        message = "The model raised an error, and the caller never hears of it."
        require(width == 3 or outcome == "raises RuntimeError", "hides_error", message)
