import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.backprop_by_hand.linear_backward import linear_by_einsum, linear_einsum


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
