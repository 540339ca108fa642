import torch

from tests.answers import right, wrong


@right("fake_quantize")
def by_where(x, scale, zero_point, bits):
    steps = torch.round(x / scale)
    kept = steps.clamp(-zero_point, 2**bits - 1 - zero_point).detach()
    return torch.where(steps == kept, x + (kept * scale - x).detach(), kept * scale)


@right("fake_quantize")
def fake_detach(x, scale, zero_point, bits):
    c = (x / scale).round() + zero_point
    k = c.clamp(0, 2**bits - 1)
    y = ((k - zero_point) * scale).detach()
    return y + (x - x.detach()) * (c == k)


@right("fake_quantize")
def fake_function(x, scale, zero_point, bits):

    class Q(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            c = (x / scale).round() + zero_point
            k = c.clamp(0, 2**bits - 1)
            ctx.save_for_backward(c == k)
            return (k - zero_point) * scale

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    return Q.apply(x)


@wrong("fake_quantize", "gradient_where_clamped")
def fake_everywhere(x, scale, zero_point, bits):
    return x + (fake_detach(x, scale, zero_point, bits) - x).detach()


@wrong("fake_quantize", "at_the_ends")
def fake_clampfirst(x, scale, zero_point, bits):
    u = (x / scale + zero_point).clamp(0, 2**bits - 1)
    return (u + (u.round() - u).detach() - zero_point) * scale


@wrong("fake_quantize", "true_gradient")
def fake_noste(x, scale, zero_point, bits):
    return (((x / scale).round() + zero_point).clamp(0, 2**bits - 1) - zero_point) * scale


@wrong("fake_quantize", "barred")
def fake_builtin(x, scale, zero_point, bits):
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, 0, 2**bits - 1)


@wrong("fake_quantize", "gradient_scaled")
def fake_scaleslope(x, scale, zero_point, bits):
    c = (x / scale).round() + zero_point
    k = c.clamp(0, 2**bits - 1)
    return (k.detach() + (x - x.detach()) * (c == k) - zero_point) * scale


@wrong("fake_quantize", "true_gradient")
def plain_round_and_a_code_too_many(x, scale, zero_point, bits):
    return ((torch.round(x / scale) + zero_point).clamp(0, 2**bits) - zero_point) * scale


@wrong("fake_quantize", "another_scale")
def fake_with_a_fixed_scale(x, scale, zero_point, bits):
    return fake_detach(x, 0.3, zero_point, bits)
