import torch

from helpers.authoring.bundled_cnn import layers_as_json
from helpers.data.cnn import LAYERS, load_cnn
from helpers.reference.fashion_mnist import train_cnn


def test_the_bundled_cnn_is_the_labs():
    bundled, labs = load_cnn(), train_cnn(torch.zeros(2, 1, 28, 28), torch.arange(2)).eval()
    assert LAYERS.read_text(encoding="utf-8") == layers_as_json(labs)
    labs.load_state_dict(bundled.state_dict())
    images = torch.randn(3, 1, 28, 28)
    assert torch.equal(bundled(images), labs(images))
