import io
import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from helpers.grading import Prediction
from helpers.reference import checkpoints as reference

loads_safely = Prediction(
    reference.loads_safely,
    hints=[
        "The loader judges by type, all the way down. What is `type(value)`, and what is inside it?",
        "Tensors and Python's own simple types are let in. Most other classes are not, however harmless.",
        "Three of these are refused. Look for one that only pretends to be a number, one that only pretends "
        "to be a string, and one that is a machine and not its state.",
    ],
)


@loads_safely.items_measured_by
def _predict(make: Callable[[], object]) -> str:
    file = io.BytesIO()
    torch.save({"value": make()}, file)
    file.seek(0)
    try:
        torch.load(file, weights_only=True)
    except pickle.UnpicklingError:
        return "refused"
    return "loads"


_predict(
    "float(np.mean(losses))",
    "converted_scalar",
    lambda: float(np.mean([0.9, 0.4])),
    "The loader sees only the final value, and not the library that computed it. What does `float` return?",
)
_predict(
    "np.array(losses).min()",
    "numpy_scalar",
    lambda: np.array([0.9, 0.4]).min(),
    "It behaves like a number, but which class does a reduction in NumPy return?",
)
_predict(
    "list(model.parameters())",
    "parameters",
    lambda: list(nn.Linear(2, 2).parameters()),
    "The list holds no reference to the module. What kind of thing is a `Parameter`?",
)
_predict(
    "optimizer.param_groups",
    "groups",
    lambda: torch.optim.AdamW(nn.Linear(2, 2).parameters()).param_groups,
    "The groups are not the optimizer itself. Recall from chapter 10 what a group is, and what it holds.",
)
_predict(
    "shuffler",
    "generator",
    torch.Generator,
    "That a class is PyTorch's own does not put it on the list. What did the lesson save for its shuffler?",
)
_predict(
    "np.random.default_rng(0).bit_generator.state",
    "bit_generator",
    lambda: np.random.default_rng(0).bit_generator.state,
    "The state of NumPy's global generator contains an array. Print this one: does it too?",
)
_predict(
    'Path("data") / "train.csv"',
    "path",
    lambda: Path("data") / "train.csv",
    "It prints like a string. Is it one?",
)
