import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.backprop_by_hand.unbroadcast import unbroadcast_first


@right("linear_backward")
def linear_by_einsum(x, weight, grad_out):
    return (
        torch.einsum("...o,oi->...i", grad_out, weight),
        torch.einsum("...o,...i->oi", grad_out, x),
        torch.einsum("...o->o", grad_out),
    )


@wrong("linear_backward", "strided_layer")
def linear_by_view(x, weight, grad_out):
    grads = grad_out.view(-1, weight.shape[0])
    return grad_out @ weight, grads.T @ x.view(-1, weight.shape[1]), grads.sum(0)


@wrong("linear_backward", "barred")
def linear_by_vjp(x, weight, grad_out):
    return torch.func.vjp(F.linear, x, weight, weight[:, 0])[1](grad_out)


@right("linear_backward")
def linear_first(x, weight, grad_out):
    g = grad_out.flatten(0, -2)
    return grad_out @ weight, g.T @ x.flatten(0, -2), g.sum(0)


@right("linear_backward")
def linear_einsum(x, weight, grad_out):
    e = torch.einsum
    return e("...o,oi->...i", grad_out, weight), e("...o,...i->oi", grad_out, x), e("...o->o", grad_out)


@right("linear_backward")
def linear_outer(x, weight, grad_out):
    grad_w = unbroadcast_first(grad_out[..., None] * x[..., None, :], weight.shape)
    return F.linear(grad_out, weight.T), grad_w, unbroadcast_first(grad_out, weight.shape[:1])


@wrong("linear_backward", "weight_gradient_transposed")
def linear_lesson_layout(x, weight, grad_out):
    """grad_w is transposed, as in the lesson."""
    a, b, c = linear_first(x, weight, grad_out)
    return a, b.T, c


@wrong("linear_backward", "x_through_transpose")
def linear_weight_t(x, weight, grad_out):
    """Copies grad_out @ w.T from the lesson."""
    return grad_out @ weight.T, *linear_first(x, weight, grad_out)[1:]


@wrong("linear_backward", "bias_over_one_axis")
def linear_bias_first_axis(x, weight, grad_out):
    """Sums the bias over one batch axis only."""
    return *linear_first(x, weight, grad_out)[:2], grad_out.sum(0)


@wrong("linear_backward", "bias_averaged")
def linear_bias_mean(x, weight, grad_out):
    """Averages the bias."""
    return *linear_first(x, weight, grad_out)[:2], grad_out.flatten(0, -2).mean(0)


@wrong("linear_backward", "strided_layer")
def linear_view(x, weight, grad_out):
    """view needs contiguity."""
    g = grad_out.view(-1, len(weight))
    return grad_out @ weight, g.T @ x.view(-1, x.shape[-1]), g.sum(0)


@wrong("linear_backward", "x_left_flat")
def linear_flat_x(x, weight, grad_out):
    """grad_x stays flattened."""
    return linear_first(x.flatten(0, -2), weight, grad_out.flatten(0, -2))


@wrong("linear_backward", "weight_per_batch")
def linear_batched_weight(x, weight, grad_out):
    """grad_w keeps the outer batch axes."""
    return grad_out @ weight, grad_out.mT @ x, grad_out.flatten(0, -2).sum(0)


@wrong("linear_backward", "squeezes")
def linear_squeezed(x, weight, grad_out):
    """squeeze drops real axes of size 1."""
    return tuple(t.squeeze() for t in linear_first(x, weight, grad_out))
