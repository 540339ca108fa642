"""Makes cnn.safetensors: `python -m helpers.authoring.bundled_cnn`."""

import torch
from safetensors.torch import save_file

from helpers.data.cnn import WEIGHTS, load_cnn
from helpers.data.fashion import load_fashion_mnist, normalise
from helpers.reference.fashion_mnist import train_cnn


def main() -> None:
    data = load_fashion_mnist()
    if not data.is_full:
        raise SystemExit("The bundled weights come from the full set, so they were left as they are.")
    torch.manual_seed(0)
    save_file(train_cnn(normalise(data.train_images), data.train_labels).state_dict(), WEIGHTS)
    with torch.inference_mode():
        right = load_cnn()(normalise(data.test_images)).argmax(1) == data.test_labels
    print(f"test accuracy {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
