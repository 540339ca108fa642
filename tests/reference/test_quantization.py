import pytest
import torch
import torch.nn.functional as F

from helpers.checks.quantization.quantize_within_budget import SIZES, new_task
from helpers.reference import quantization as reference
from tests.answers.quantization.quantize_within_budget import attempt


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("low", "high"), [(-1.3, 2.1), (0.5, 2.0), (-2.0, -0.5)])
def test_the_quantizer_and_its_fake_agree_with_pytorch(low, high, bits):
    quantizer, x = reference.AffineQuantizer(low, high, bits), (2 * normal(200)).requires_grad_()
    grid = quantizer.scale, quantizer.zero_point
    expected = torch.fake_quantize_per_tensor_affine(x, *grid, 0, 2**bits - 1)
    faked = reference.fake_quantize(x, *grid, bits)
    torch.testing.assert_close(quantizer.dequantize(quantizer.quantize(x)), expected)
    torch.testing.assert_close(faked, expected)
    assert torch.equal(*(torch.autograd.grad(y, x, x.detach())[0] for y in (faked, expected)))
    ends = torch.tensor([low, 0.0, high])
    errors = (quantizer.dequantize(quantizer.quantize(ends)) - ends).abs()
    assert errors[1] == 0 and errors.max() <= quantizer.scale / 2


def test_each_group_uses_its_top_code_and_errs_by_half_a_step_at_most():
    weight = normal(5, 12)
    codes, scales = reference.quantize_groups(weight, 4, 4)
    steps = scales.repeat_interleave(4, dim=1)
    assert ((codes * steps - weight).abs() <= steps / 2).all()
    assert (codes.view(15, 4).abs().amax(1) == 7).all()


def test_the_integer_layer_is_the_float_layer_on_dequantized_values():
    quantizer, bias = reference.AffineQuantizer(-2.0, 3.0, 8), normal(5)
    x, (codes, scales) = quantizer.quantize(normal(3, 64)), reference.quantize_groups(normal(5, 64), 64, 8)
    result = reference.int8_linear(x, quantizer.scale, quantizer.zero_point, codes, scales[:, 0], bias)
    torch.testing.assert_close(result, F.linear(quantizer.dequantize(x), codes * scales, bias))


def test_the_observer_agrees_with_torchao():
    pt2e = pytest.importorskip("torchao.quantization.pt2e")
    ours, theirs = reference.RangeObserver(0.3), pt2e.MovingAverageMinMaxObserver(0.3)
    for batch in normal(5, 20):
        theirs(ours(batch))
        torch.testing.assert_close((ours.low, ours.high), (theirs.min_val, theirs.max_val))


@pytest.mark.slow
@pytest.mark.parametrize("fragile", ["first", "block.middle"])
def test_only_the_fragile_layer_is_worth_sparing_by_a_wide_margin(fragile):
    pytest.importorskip("torchao")
    task = new_task(fragile)
    losses = {
        name: task.score(task.model) - task.score(attempt(task.model, task.batches, [name])) for name in SIZES
    }
    assert losses.pop(fragile) < 0.01 and min(losses.values()) > 0.2
