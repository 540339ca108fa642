"""Small models to put hooks on."""

from collections import OrderedDict

from torch import Tensor, nn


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


def plain_model() -> nn.Sequential:
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2, bias=False))


def nested_model() -> nn.Sequential:
    return nn.Sequential(OrderedDict(body=plain_model(), head=nn.Sequential(nn.Linear(2, 7))))
