"""Saves lab 13's CNN in `helpers/data`: `python -m helpers.authoring.bundled_cnn`."""

import inspect
import json

import torch
from safetensors.torch import save_file
from torch import nn

from helpers.data.cnn import LAYERS, WEIGHTS, load_cnn
from helpers.data.fashion import load_fashion_mnist, normalise
from helpers.reference.fashion_mnist import train_cnn


def layers_as_json(model: nn.Module) -> str:
    """A line for each layer: its class, and the arguments that differ from the defaults."""
    lines = []
    for layer in model.children():
        parameters = inspect.signature(type(layer)).parameters.values()
        given = {
            p.name: vars(layer)[p.name] for p in parameters if vars(layer).get(p.name, p.default) != p.default
        }
        lines.append("  " + json.dumps([type(layer).__name__, given]))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def main() -> None:
    data = load_fashion_mnist()
    if not data.is_full:
        raise SystemExit("The bundled weights come from the full set, so they were left as they are.")
    torch.manual_seed(0)
    model = train_cnn(normalise(data.train_images), data.train_labels)
    LAYERS.write_text(layers_as_json(model), encoding="utf-8")
    save_file(model.state_dict(), WEIGHTS)
    with torch.inference_mode():
        right = load_cnn()(normalise(data.test_images)).argmax(1) == data.test_labels
    print(f"test accuracy {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
