import torch

from tests.answers import right, wrong


@right("descend_in_place")
def descend_by_returned_gradients(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        for weight, slope in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True)):
            weight.data = weight.data - lr * slope
        losses.append(float(loss.detach()))
    return losses


@wrong("descend_in_place", "old_gradient")
def descend_clearing_afterwards(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        loss.backward()
        with torch.no_grad():
            for weight in weights:
                weight -= lr * weight.grad
                weight.grad.zero_()
        losses.append(loss.item())
    return losses


def clear(weights):
    for w in weights:
        w.grad = None


def update(weights, lr):
    for w in weights:
        if w.grad is not None:
            w -= lr * w.grad


def loop(loss_fn, weights, lr, steps, clear=clear, update=update, keep=torch.Tensor.item):
    losses = []
    for _ in range(steps):
        clear(weights)
        loss = loss_fn()
        loss.backward()
        with torch.no_grad():
            update(weights, lr)
        losses.append(keep(loss))
    return losses


@right("descend_in_place")
def descend_first(loss_fn, weights, lr, steps):
    return loop(loss_fn, weights, lr, steps)


@right("descend_in_place")
def descend_functional(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        losses.append(loss.item())
        for w, g in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True)):
            w.detach().sub_(g, alpha=lr)
    return losses


@right("descend_in_place")
def descend_zeros(loss_fn, weights, lr, steps):
    def zero(ws):
        for w in ws:
            w.grad = torch.zeros_like(w)

    return loop(loss_fn, weights, lr, steps, clear=zero)


@wrong("descend_in_place", "never_clears")
def descend_no_clear(loss_fn, weights, lr, steps):
    """Never clears."""
    return loop(loss_fn, weights, lr, steps, clear=lambda ws: None)


@wrong("descend_in_place", "old_gradient")
def descend_clear_after(loss_fn, weights, lr, steps):
    """Clears after the step, so an old grad counts."""
    return loop(loss_fn, weights, lr, steps, lambda ws: None, lambda ws, lr: (update(ws, lr), clear(ws)))


@wrong("descend_in_place", "never_clears")
def descend_clear_once(loss_fn, weights, lr, steps):
    """Clears only before the loop."""
    clear(weights)
    return descend_no_clear(loss_fn, weights, lr, steps)


@wrong("descend_in_place", "returns_tensor")
def descend_detached_log(loss_fn, weights, lr, steps):
    """Logs tensors."""
    return loop(loss_fn, weights, lr, steps, keep=torch.Tensor.detach)


@wrong("descend_in_place", "unused_weight")
def descend_unused(loss_fn, weights, lr, steps):
    """No test for a grad of None."""
    return loop(loss_fn, weights, lr, steps, update=lambda ws, lr: [w.sub_(lr * w.grad) for w in ws])


@wrong("descend_in_place", "zeroes_none")
def descend_zero_none(loss_fn, weights, lr, steps):
    """Calls zero_ on a grad of None."""
    return loop(loss_fn, weights, lr, steps, clear=lambda ws: [w.grad.zero_() for w in ws])


@wrong("descend_in_place")
def descend_truthy(loss_fn, weights, lr, steps):
    """`if w.grad` for `is not None`."""
    return loop(loss_fn, weights, lr, steps, update=lambda ws, lr: update([w for w in ws if w.grad], lr))


@wrong("descend_in_place", "loss_after_step")
def descend_loss_after(loss_fn, weights, lr, steps):
    """Logs the loss after the step."""
    return loop(loss_fn, weights, lr, steps, keep=lambda loss: loss_fn().item())


@wrong("descend_in_place", "unused_weight")
def descend_break(loss_fn, weights, lr, steps):
    """break for continue at an unused weight."""

    def stop_early(ws, lr):
        for w in ws:
            if w.grad is None:
                break
            w -= lr * w.grad

    return loop(loss_fn, weights, lr, steps, update=stop_early)


@wrong("descend_in_place", "never_moves")
def descend_list_slot(loss_fn, weights, lr, steps):
    """Puts new tensors in the list."""

    def replace(ws, lr):
        ws[:] = [w if w.grad is None else (w - lr * w.grad).requires_grad_() for w in ws]

    return loop(loss_fn, weights, lr, steps, update=replace)


@right("descend_in_place")
def descends_in_inference_mode(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        losses.append(loss.item())
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        with torch.inference_mode():
            torch._foreach_add_(weights, gradients, alpha=-lr)
    return losses
