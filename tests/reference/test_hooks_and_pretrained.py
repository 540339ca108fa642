import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torchvision.models import resnet18
from torchvision.models.feature_extraction import create_feature_extractor

from helpers.reference import hooks_and_pretrained as reference

widths = st.lists(st.integers(1, 6), min_size=2, max_size=5)


def mlp(widths):
    torch.manual_seed(0)
    layers = map(nn.Linear, widths, widths[1:])
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


@given(widths)
def test_the_inventory_and_the_features_match_slices_of_the_model(widths):
    model, x = mlp(widths), torch.randn(7, widths[0])
    rows = reference.model_inventory(model, x)
    features = reference.extract_features(model, x, [name for name, _, _ in rows])
    assert sum(count for _, _, count in rows) == len(nn.utils.parameters_to_vector(model.parameters()))
    for number, (name, shape, _) in enumerate(rows):
        assert_close(features[name], model[: number + 1](x))
        assert features[name].shape == shape


def test_features_of_a_resnet_match_torchvisions_extractor():
    model, x = resnet18().eval(), torch.randn(1, 3, 32, 32)
    names = ["conv1", "layer2.0.relu", "layer4"]
    assert_close(reference.extract_features(model, x, names), create_feature_extractor(model, names)(x))


@given(st.lists(st.integers(0, 10), min_size=1, max_size=4), st.sampled_from([0.3, 0.7, 0.9, 1.0]))
def test_the_dead_layer_is_the_one_that_was_killed(killed, share):
    model = mlp([10] * (len(killed) + 1))
    with torch.no_grad():
        for layer, count in zip(model[::2], killed, strict=True):
            layer.weight.mul_(0.01)
            layer.bias.copy_(torch.where(torch.arange(10) < count, -1.0, 1.0))
    expected = next((str(2 * n + 1) for n, count in enumerate(killed) if count >= round(10 * share)), None)
    assert reference.find_dead_layer(model, torch.randn(5, 10), share) == expected


@settings(max_examples=15)
@given(st.floats(0, 1), st.integers(1, 5), st.sampled_from([1, 4]))
def test_the_init_has_kaimings_scale(slope, kernel, groups):
    torch.manual_seed(0)
    ours, theirs = (nn.Conv2d(128, 256, kernel, groups=groups) for _ in range(2))
    reference.init_deep(ours, slope)
    nn.init.kaiming_normal_(theirs.weight, a=slope)
    assert ours.weight.std().item() == pytest.approx(theirs.weight.std().item(), rel=0.05)


@given(st.sampled_from(["", "module."]), st.integers(1, 4))
def test_a_transplanted_grey_model_sees_what_the_colour_one_saw(prefix, classes):
    def build(channels, classes):
        return nn.Sequential(nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.Linear(3, classes))

    torch.manual_seed(classes)
    colour, grey, x = build(3, 2), build(1, classes), torch.randn(2, 1, 5, 5)
    colour(torch.randn(2, 3, 5, 5))
    left = reference.transplant_weights(grey, {prefix + k: v for k, v in colour.state_dict().items()})
    assert left == ([] if classes == 2 else ["2.bias", "2.weight"])
    assert_close(grey.eval()[:2](x), colour.eval()[:2](x.expand(-1, 3, -1, -1)))
