"""Lab 13's CNN, trained, for the chapters that ship it."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

WEIGHTS = Path(__file__).parent / "cnn.safetensors"
LAYERS = WEIGHTS.with_suffix(".json")


def load_cnn() -> nn.Sequential:
    """A fresh copy, in eval mode. It maps `normalise`d images, (n, 1, 28, 28), to ten logits each."""
    with torch.device("meta"):
        layers = json.loads(LAYERS.read_bytes())
        model = nn.Sequential(*(getattr(nn, kind)(**arguments) for kind, arguments in layers))
    model.load_state_dict({name: value.clone() for name, value in load_file(WEIGHTS).items()}, assign=True)
    return model.eval()
