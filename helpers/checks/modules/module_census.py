from collections.abc import Callable

import torch
from torch import nn

from helpers.grading import Prediction
from helpers.reference import modules as reference

module_census = Prediction(
    reference.module_census,
    hints=[
        "Draw each tree. An attribute joins it according to its type, and to nothing else.",
        "`parameters()` answers 'what can be learned?', and `state_dict()` 'what is stored under each "
        "name?'. They treat buffers differently, and also a tensor that has two names.",
        "Cross out what is neither a module, a parameter nor a buffer, with all that is inside it. Count "
        "the distinct parameters that are left. Then count every path to a parameter or a buffer.",
    ],
)


def _holding(*values: object) -> nn.Module:
    module = nn.Module()
    for number, value in enumerate(values):
        setattr(module, f"item{number}", value)
    return module


@module_census.items_measured_by
def _predict(make: Callable[[nn.Linear, nn.Linear], nn.Module]) -> tuple[int, int]:
    module = make(nn.Linear(3, 3), nn.Linear(3, 3))
    return len(list(module.parameters())), len(module.state_dict())


_predict(
    "nn.Sequential(a, nn.Dropout(), nn.Embedding(5, 3))",
    "plain_layers",
    lambda a, b: nn.Sequential(a, nn.Dropout(), nn.Embedding(5, 3)),
    "Count tensors, and not numbers. Which of the three layers learn anything, and which has a bias?",
)
_predict(
    "nn.ModuleList([a, nn.Sequential(a, b)])",
    "shared_layer",
    lambda a, b: nn.ModuleList([a, nn.Sequential(a, b)]),
    "`a` can be reached by two paths. A step must move it only once, but a state dict goes by names.",
)
_predict(
    "nn.Sequential(nn.LayerNorm(3), b).requires_grad_(False).eval()",
    "frozen_norms",
    lambda a, b: nn.Sequential(nn.LayerNorm(3), b).requires_grad_(False).eval(),
    "Does freezing a parameter change its type? And what does layer norm learn, or have to remember?",
)
_predict(
    "holding(a.weight)",
    "borrowed_parameter",
    lambda a, b: _holding(a.weight),
    "`__setattr__` looks at the type of the value. Does it ask whether another module has it too?",
)
_predict(
    "holding(a.weight.T)",
    "view_of_parameter",
    lambda a, b: _holding(a.weight.T),
    "A transpose is the result of an operation. It requires a gradient, but what is its type?",
)
_predict(
    "holding(nn.Buffer(torch.ones(3)), b)",
    "buffer",
    lambda a, b: _holding(nn.Buffer(torch.ones(3)), b),
    "A buffer is state that is not learned. Which of the two counts includes it?",
)
_predict(
    "holding((nn.ModuleList([a]),), b)",
    "stray_comma",
    lambda a, b: _holding((nn.ModuleList([a]),), b),
    "Look at the comma. What is the type of the first value that gets assigned?",
)
