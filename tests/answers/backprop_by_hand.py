import itertools

import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("unbroadcast")
def unbroadcast_in_one_sum(grad, shape):
    padded = (1,) * (grad.ndim - len(shape)) + tuple(shape)
    axes = [axis for axis, size in enumerate(padded) if size != grad.shape[axis]]
    return (grad.sum(axes) if axes else grad).reshape(shape)


@wrong("unbroadcast", "barred")
def unbroadcast_by_pytorch(grad, shape):
    return grad.sum_to_size(shape)


@wrong("unbroadcast", "sums_over_no_axes")
def unbroadcast_with_an_empty_sum(grad, shape):
    grad = grad.sum(tuple(range(grad.ndim - len(shape))))
    for axis, size in enumerate(shape):
        if size == 1:
            grad = grad.sum(axis, keepdim=True)
    return grad


@right("lookup_backward")
def lookup_by_accumulating_put(grad_out, ids, rows):
    return grad_out.new_zeros(rows, grad_out.shape[-1]).index_put((ids,), grad_out, accumulate=True)


@wrong("lookup_backward", "last_use_wins")
def lookup_by_plus_equals(grad_out, ids, rows):
    grad_table = grad_out.new_zeros(rows, grad_out.shape[-1])
    grad_table[ids] += grad_out
    return grad_table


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


@right("numerical_gradient")
def differences_in_place(f, x, h=1e-6):
    point = x.detach().double().clone()
    slopes = torch.zeros_like(point)
    for index in itertools.product(*map(range, x.shape)):
        start = point[index].item()
        point[index] = start + h
        above = f(point).item()
        point[index] = start - h
        slopes[index] = (above - f(point).item()) / (2 * h)
        point[index] = start
    return slopes


@wrong("numerical_gradient", "transposed_point")
def differences_through_a_copy(f, x, h=1e-6):
    slopes = []
    for position in range(x.numel()):
        above, below = x.detach().double().clone(), x.detach().double().clone()
        above.reshape(-1)[position] += h
        below.reshape(-1)[position] -= h
        slopes.append((f(above) - f(below)) / (2 * h))
    return torch.stack(slopes).view(x.shape)


class Layer:
    def __init__(self, weight, bias):
        self.weight, self.bias = weight, bias

    def forward(self, x):
        self.x = x
        return F.linear(x, self.weight, self.bias)

    def backward(self, grad):
        return linear_by_einsum(self.x, self.weight, grad)


@right("mlp_backward")
def mlp_from_layers_with_a_backward_method(x, targets, w1, b1, w2, b2):
    first, second, grads = Layer(w1, b1), Layer(w2, b2), {}
    z = first.forward(x)
    log_probs = second.forward(z.clamp(min=0)).log_softmax(1)
    grad = log_probs.exp()
    grad[range(len(x)), targets] -= 1
    grads["logits"] = grad / len(x)
    grads["h"], grads["w2"], grads["b2"] = second.backward(grads["logits"])
    grads["z"] = grads["h"].masked_fill(z <= 0, 0)
    _, grads["w1"], grads["b1"] = first.backward(grads["z"])
    return -log_probs[range(len(x)), targets].mean(), grads


@wrong("mlp_backward", "w2_from_z")
def mlp_with_two_mistakes(x, targets, w1, b1, w2, b2):
    loss, grads = mlp_from_layers_with_a_backward_method(x, targets, w1, b1, w2, b2)
    return loss, grads | {"w2": grads["logits"].T @ F.linear(x, w1, b1), "b1": grads["h"].sum(0)}


@wrong("mlp_backward", "wrong_for_b1")
def mlp_with_b1_from_h(x, targets, w1, b1, w2, b2):
    loss, grads = mlp_from_layers_with_a_backward_method(x, targets, w1, b1, w2, b2)
    return loss, grads | {"b1": grads["h"].sum(0)}


@wrong("mlp_backward", "shape_of_w1")
def mlp_with_w1_transposed(x, targets, w1, b1, w2, b2):
    loss, grads = mlp_from_layers_with_a_backward_method(x, targets, w1, b1, w2, b2)
    return loss, grads | {"w1": grads["w1"].T}


@wrong("mlp_backward", "missing_gradient")
def mlp_half_done(x, targets, w1, b1, w2, b2):
    loss, grads = mlp_from_layers_with_a_backward_method(x, targets, w1, b1, w2, b2)
    return loss, {"logits": grads["logits"]}


U = "unbroadcast"


@right("unbroadcast")
def unbroadcast_first(grad, shape):
    while grad.ndim > len(shape):
        grad = grad.sum(0)
    for i, n in enumerate(shape):
        if n == 1:
            grad = grad.sum(i, keepdim=True)
    return grad


def axes(grad, shape):
    padded = (1,) * (grad.ndim - len(shape)) + tuple(shape)
    return [i for i, n in enumerate(padded) if n != grad.shape[i]]


@right("unbroadcast")
def unbroadcast_one_sum(grad, shape):
    return (grad.sum(axes(grad, shape)) if axes(grad, shape) else grad).reshape(shape)


@right("unbroadcast")
def unbroadcast_scatter(grad, shape):
    out = grad.new_zeros(shape)
    places = torch.arange(out.numel()).reshape(shape).expand(grad.shape)
    return out.flatten().index_add(0, places.flatten(), grad.flatten()).reshape(shape)


@wrong("unbroadcast", "equal_shapes")
def unbroadcast_empty_dims(grad, shape):
    """sum over an empty list of axes sums everything."""
    return grad.sum(axes(grad, shape)).reshape(shape)


@wrong("unbroadcast", "averages")
def unbroadcast_mean(grad, shape):
    """Averages."""
    return (grad.mean(axes(grad, shape)) if axes(grad, shape) else grad).reshape(shape)


@wrong("unbroadcast", "ignores_stretched_axes")
def unbroadcast_leading_only(grad, shape):
    """Does not sum stretched axes."""
    while grad.ndim > len(shape):
        grad = grad.sum(0)
    return grad


@wrong("unbroadcast", "drops_stretched_axes")
def unbroadcast_no_keepdim(grad, shape):
    """Drops the axes of size 1."""
    return grad.sum(axes(grad, shape)) if axes(grad, shape) else grad


@wrong("unbroadcast", "only_longer_axes")
def unbroadcast_greater(grad, shape):
    """Sums only where grad is larger, which misses 1 -> 0."""
    while grad.ndim > len(shape):
        grad = grad.sum(0)
    for i, n in enumerate(shape):
        if grad.shape[i] > n:
            grad = grad.sum(i, keepdim=True)
    return grad


@wrong("unbroadcast", "sums_last_axes")
def unbroadcast_left_aligned(grad, shape):
    """Aligns the shapes at the left."""
    while grad.ndim > len(shape):
        grad = grad.sum(-1)
    return unbroadcast_first(grad, shape)


@wrong("unbroadcast", "barred")
def unbroadcast_barred(grad, shape):
    """Uses sum_to_size."""
    return grad.sum_to_size(shape)


L = "lookup_backward"


@right("lookup_backward")
def lookup_first(grad_out, ids, rows):
    width = grad_out.shape[-1]
    return grad_out.new_zeros(rows, width).index_add_(0, ids.flatten(), grad_out.reshape(-1, width))


@right("lookup_backward")
def lookup_one_hot(grad_out, ids, rows):
    return torch.einsum("...r,...w->rw", F.one_hot(ids, rows).to(grad_out.dtype), grad_out)


@right("lookup_backward")
def lookup_loop(grad_out, ids, rows):
    return torch.stack([grad_out[ids == r].sum(0) for r in range(rows)])


@right("lookup_backward")
def lookup_put(grad_out, ids, rows):
    return grad_out.new_zeros(rows, grad_out.shape[-1]).index_put_((ids,), grad_out, accumulate=True)


@wrong("lookup_backward", "last_use_wins")
def lookup_plus_equals(grad_out, ids, rows):
    """+= with repeated indices adds once."""
    table = grad_out.new_zeros(rows, grad_out.shape[-1])
    table[ids] += grad_out
    return table


@wrong("lookup_backward", "batches_of_ids")
def lookup_unflattened(grad_out, ids, rows):
    """index_add_ needs a vector of ids."""
    return grad_out.new_zeros(rows, grad_out.shape[-1]).index_add_(0, ids, grad_out)


@wrong("lookup_backward", "averages_uses")
def lookup_mean(grad_out, ids, rows):
    """Averages the uses."""
    return lookup_first(grad_out, ids, rows) / ids.flatten().bincount(minlength=rows).clamp(min=1)[:, None]


@wrong("lookup_backward", "wrong_dtype")
def lookup_float32(grad_out, ids, rows):
    """Always float32."""
    return lookup_first(grad_out.float(), ids, rows)


@wrong("lookup_backward", "first_column_only")
def lookup_scatter_column(grad_out, ids, rows):
    """The scatter index is not expanded, so only column 0 is filled."""
    width = grad_out.shape[-1]
    return grad_out.new_zeros(rows, width).scatter_add_(0, ids.reshape(-1, 1), grad_out.reshape(-1, width))


@wrong("lookup_backward", "strided_ids")
def lookup_view(grad_out, ids, rows):
    """view fails on a tensor that is not contiguous."""
    width = grad_out.shape[-1]
    return grad_out.new_zeros(rows, width).index_add_(0, ids.view(-1), grad_out.view(-1, width))


@wrong("lookup_backward", "barred")
def lookup_autograd(grad_out, ids, rows):
    """Uses autograd."""
    table = grad_out.new_zeros(rows, grad_out.shape[-1]).requires_grad_()
    table[ids].backward(grad_out)
    return table.grad


N = "linear_backward"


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


G = "numerical_gradient"


@right("numerical_gradient")
def numerical_first(f, x, h=1e-6):
    x = x.detach().double()
    out = torch.zeros(x.numel(), dtype=torch.float64)
    for i in range(x.numel()):
        step = torch.zeros_like(out)
        step[i] = h
        out[i] = (f(x + step.view(x.shape)) - f(x - step.view(x.shape))) / (2 * h)
    return out.view(x.shape)


@right("numerical_gradient")
def numerical_eye(f, x, h=1e-6):
    steps = h * torch.eye(x.numel(), dtype=torch.float64).reshape(x.numel(), *x.shape)
    with torch.no_grad():
        slopes = [float(f(x.double() + s) - f(x.double() - s)) / (2 * h) for s in steps]
    return torch.tensor(slopes, dtype=torch.float64).reshape(x.shape)


def num(f, x, h, bug=None):
    x = x.detach() if bug == "f32" else x.detach().double()
    x = x if bug == "own" else x.clone()
    out, read = torch.zeros(x.shape, dtype=torch.float64), (lambda t: t) if bug == "alias" else float
    places = list(itertools.product(*map(range, x.shape)))
    flat = x.reshape(-1) if bug == "reshape" else x
    for k, place in enumerate(places):
        i = k if bug == "reshape" else place
        old = flat[i] if bug == "old" else flat[i].item()
        flat[i] = old + h
        up = read(f(x))
        flat[i] = old - (0 if bug == "side" else h)
        out[place] = (up - read(f(x))) / (h if bug in ("side", "h") else 2 * h)
        if bug != "stay":
            flat[i] = old
    return out


@right("numerical_gradient")
def numerical_in_a_copy(f, x, h=1e-6):
    return num(f, x, h)


@wrong("numerical_gradient", "single_precision")
def numerical_float32(f, x, h=1e-6):
    """Computes in x's dtype."""
    return num(f, x, h, "f32")


@wrong("numerical_gradient", "returns_a_view")
def numerical_alias(f, x, h=1e-6):
    """Keeps f's result, which can be a view of x."""
    return num(f, x, h, "alias")


@wrong("numerical_gradient", "transposed_point")
def numerical_reshape_copy(f, x, h=1e-6):
    """Nudges a reshape, which is a copy if x is transposed."""
    return num(f, x, h, "reshape")


@wrong("numerical_gradient", "never_below")
def numerical_old_is_view(f, x, h=1e-6):
    """The saved old value is a view, and moves too."""
    return num(f, x, h, "old")


@wrong("numerical_gradient", "one_sided")
def numerical_one_sided(f, x, h=1e-6):
    """One-sided."""
    return num(f, x, h, "side")


@wrong("numerical_gradient", "divides_by_eps")
def numerical_over_h(f, x, h=1e-6):
    """Divides by h."""
    return num(f, x, h, "h")


@wrong("numerical_gradient", "not_put_back")
def numerical_not_restored(f, x, h=1e-6):
    """Does not put the element back."""
    return num(f, x, h, "stay")


@wrong("numerical_gradient", "expanded_point")
def numerical_in_callers_x(f, x, h=1e-6):
    """Writes into the caller's float64 x."""
    return num(f, x, h, "own")


@wrong("numerical_gradient", "ignores_eps")
def numerical_fixed_h(f, x, h=1e-6):
    """Ignores h."""
    return num(f, x, 1e-6)


@wrong("numerical_gradient", "rounded_slopes")
def numerical_through_float32(f, x, h=1e-6):
    """Collects the slopes in float32, and casts at the end."""
    return num(f, x, h).float().double()


M = "mlp_backward"


def mlp(x, targets, w1, b1, w2, b2, bug=None):
    z = x @ w1.T + b1
    h = z.relu()
    logits = h @ w2.T + b2
    p = logits.exp() / logits.exp().sum(1, keepdim=True) if bug == "exp" else logits.softmax(int(bug != "0"))
    g = p - F.one_hot(targets, -1 if bug == "classes" else len(b2))
    g = g if bug == "sum" else g / len(x)
    gh = g @ w2
    gz = gh * {"ge": z >= 0, "grad": gh > 0, "open": 1, "h": h}.get(bug, z > 0)
    grads = {"logits": g, "w2": g.T @ (z if bug == "z" else h), "b2": g.mean(0) if bug == "b" else g.sum(0)}
    grads |= {"h": gz if bug == "same" else gh, "z": gz, "w1": gz.T @ x, "b1": gz.sum(0)}
    loss = F.cross_entropy(logits, targets)
    if bug == "log":
        loss = -p[torch.arange(len(x)), targets].log().mean()
    return loss.item() if bug == "item" else loss, grads


@right("mlp_backward")
def mlp_first(x, targets, w1, b1, w2, b2):
    return mlp(x, targets, w1, b1, w2, b2)


@right("mlp_backward")
def mlp_from_rules(x, targets, w1, b1, w2, b2):
    h = F.linear(x, w1, b1).clamp(min=0)
    logp, picks, g = F.linear(h, w2, b2).log_softmax(-1), (torch.arange(len(x)), targets), {}
    g["logits"] = logp.exp() / len(x)
    g["logits"][picks] -= 1 / len(x)
    g["h"], g["w2"], g["b2"] = linear_einsum(h, w2, g["logits"])
    g["z"] = torch.where(h > 0, g["h"], 0)
    g["x"], g["w1"], g["b1"] = linear_einsum(x, w1, g["z"])
    return -logp[picks].mean(), g


@wrong("mlp_backward", "wrong_for_logits")
def mlp_naive_softmax(x, targets, w1, b1, w2, b2):
    """exp overflows."""
    return mlp(x, targets, w1, b1, w2, b2, "exp")


@wrong("mlp_backward", "softmax_over_batch")
def mlp_softmax_axis(x, targets, w1, b1, w2, b2):
    """Softmax over the batch."""
    return mlp(x, targets, w1, b1, w2, b2, "0")


@wrong("mlp_backward", "absent_class")
def mlp_classes_guessed(x, targets, w1, b1, w2, b2):
    """one_hot guesses the number of classes."""
    return mlp(x, targets, w1, b1, w2, b2, "classes")


@wrong("mlp_backward", "not_divided")
def mlp_no_division(x, targets, w1, b1, w2, b2):
    """Does not divide by the batch size."""
    return mlp(x, targets, w1, b1, w2, b2, "sum")


@wrong("mlp_backward", "wrong_for_z")
def mlp_gate_at_zero(x, targets, w1, b1, w2, b2):
    """The gate is open at 0."""
    return mlp(x, targets, w1, b1, w2, b2, "ge")


@wrong("mlp_backward", "relu_of_gradient")
def mlp_gate_by_gradient(x, targets, w1, b1, w2, b2):
    """Gates by the gradient's sign."""
    return mlp(x, targets, w1, b1, w2, b2, "grad")


@wrong("mlp_backward", "no_mask")
def mlp_no_gate(x, targets, w1, b1, w2, b2):
    """No gate."""
    return mlp(x, targets, w1, b1, w2, b2, "open")


@wrong("mlp_backward", "scaled_by_h")
def mlp_gate_times_h(x, targets, w1, b1, w2, b2):
    """Multiplies by h, not by the mask."""
    return mlp(x, targets, w1, b1, w2, b2, "h")


@wrong("mlp_backward", "w2_from_z")
def mlp_w2_from_z(x, targets, w1, b1, w2, b2):
    """Uses z for w2's gradient."""
    return mlp(x, targets, w1, b1, w2, b2, "z")


@wrong("mlp_backward", "b2_averaged")
def mlp_bias_mean(x, targets, w1, b1, w2, b2):
    """Divides twice for the bias."""
    return mlp(x, targets, w1, b1, w2, b2, "b")


@wrong("mlp_backward", "h_masked")
def mlp_gate_in_place(x, targets, w1, b1, w2, b2):
    """Gates in place, so h's gradient is z's."""
    return mlp(x, targets, w1, b1, w2, b2, "same")


@wrong("mlp_backward", "wrong_loss")
def mlp_log_of_softmax(x, targets, w1, b1, w2, b2):
    """The loss takes the log of a probability that underflows."""
    return mlp(x, targets, w1, b1, w2, b2, "log")


@wrong("mlp_backward", "returns_number")
def mlp_loss_item(x, targets, w1, b1, w2, b2):
    """Returns a Python float."""
    return mlp(x, targets, w1, b1, w2, b2, "item")


@wrong("numerical_gradient", "default_step")
def another_default_step(f, x, eps=1e-5):
    point = x.detach().double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)


@wrong("numerical_gradient", "keeps_shape")
def passes_a_flat_point(f, x, eps=1e-6):
    point = x.detach().double().flatten()
    nudges = eps * torch.eye(len(point), dtype=torch.float64)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)


@wrong("numerical_gradient", "python_branch")
def maps_over_the_nudges(f, x, eps=1e-6):
    point = x.detach().double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return ((torch.vmap(f)(point + nudges) - torch.vmap(f)(point - nudges)) / (2 * eps)).view(x.shape)


@right("numerical_gradient")
@torch.inference_mode()
def differences_in_inference_mode(f, x, eps=1e-6):
    point = x.double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)


def _mlp_with(probabilities, x, targets, w1, b1, w2, b2):
    h = (z := x @ w1.T + b1).relu()
    logits = h @ w2.T + b2
    for_logits = (probabilities(logits) - F.one_hot(targets, len(b2))) / len(x)
    for_z = (for_h := for_logits @ w2) * (z > 0)
    gradients = {"logits": for_logits, "w2": for_logits.T @ h, "b2": for_logits.sum(0), "h": for_h}
    return F.cross_entropy(logits, targets), gradients | {"z": for_z, "w1": for_z.T @ x, "b1": for_z.sum(0)}


@wrong("mlp_backward", "wrong_for_logits")
def one_shift_for_the_batch(x, targets, w1, b1, w2, b2):
    def probabilities(logits):
        weights = (logits - logits.max()).exp()
        return weights / weights.sum(1, keepdim=True)

    return _mlp_with(probabilities, x, targets, w1, b1, w2, b2)


@wrong("mlp_backward", "wrong_for_logits")
def unshifted_in_float64(x, targets, w1, b1, w2, b2):
    def probabilities(logits):
        weights = logits.double().exp()
        return (weights / weights.sum(1, keepdim=True)).to(logits.dtype)

    return _mlp_with(probabilities, x, targets, w1, b1, w2, b2)


@right("mlp_backward")
@torch.inference_mode()
def mlp_in_inference_mode(x, targets, w1, b1, w2, b2):
    return _mlp_with(lambda logits: logits.softmax(1), x, targets, w1, b1, w2, b2)
