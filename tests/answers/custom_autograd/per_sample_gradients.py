import torch
from torch import func

from tests.answers import right, wrong


@right("per_sample_gradients")
def per_sample_as_a_jacobian(loss_fn, weights, x, y):
    return torch.func.jacrev(lambda w: torch.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)


@wrong("per_sample_gradients", "loops")
def per_sample_by_a_loop(loss_fn, weights, x, y):
    each = [torch.func.grad(loss_fn)(weights, a[None], b[None]) for a, b in zip(x, y)]
    return {name: torch.stack([one[name] for one in each]) for name in weights}


@wrong("per_sample_gradients", "needs_batch_axis")
def per_sample_without_a_batch_axis(loss_fn, weights, x, y):
    return torch.vmap(torch.func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x, y)


@right("per_sample_gradients")
def samples_first(loss_fn, weights, x, y):
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y[:, None])


@right("per_sample_gradients")
def samples_jacrev(loss_fn, weights, x, y):
    return func.jacrev(lambda w: func.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)


@right("per_sample_gradients")
def samples_copies(loss_fn, weights, x, y):
    many = {k: w.detach().expand(len(x), *w.shape).clone().requires_grad_() for k, w in weights.items()}
    total = func.vmap(loss_fn)(many, x[:, None], y[:, None]).sum()
    return dict(zip(many, torch.autograd.grad(total, list(many.values()), materialize_grads=True)))


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_no_axis(loss_fn, weights, x, y):
    """No batch axis of 1."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x, y)


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_only_x(loss_fn, weights, x, y):
    """Only x gets its batch axis."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y)


@wrong("per_sample_gradients", "maps_a_shared_argument")
def samples_no_in_dims(loss_fn, weights, x, y):
    """Maps over the weights too."""
    return func.vmap(func.grad(loss_fn))(weights, x[:, None], y[:, None])


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_last_axis(loss_fn, weights, x, y):
    """Adds the axis at the end."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[..., None], y[..., None])


@wrong("per_sample_gradients", "loops")
def samples_loop(loss_fn, weights, x, y):
    """Loops."""
    each = [func.grad(loss_fn)(weights, a[None], b[None]) for a, b in zip(x, y)]
    return {k: torch.stack([g[k] for g in each]) for k in weights}


@wrong("per_sample_gradients", "divided_by_batch")
def samples_divided(loss_fn, weights, x, y):
    """Divides by the batch size."""
    return {k: g / len(x) for k, g in samples_first(loss_fn, weights, x, y).items()}


@wrong("per_sample_gradients", "same_for_all")
def samples_repeated(loss_fn, weights, x, y):
    """Repeats the batch's gradient."""
    return {k: g.expand(len(x), *g.shape) for k, g in func.grad(loss_fn)(weights, x, y).items()}


@wrong("per_sample_gradients", "touches_weights")
def samples_flag(loss_fn, weights, x, y):
    """Sets requires_grad on the weights."""
    return samples_first(loss_fn, {k: w.requires_grad_() for k, w in weights.items()}, x, y)


@wrong("per_sample_gradients")
def samples_swapped(loss_fn, weights, x, y):
    """grad round vmap."""
    return func.grad(func.vmap(loss_fn, in_dims=(None, 0, 0)))(weights, x[:, None], y[:, None])


@wrong("per_sample_gradients", "touches_weights")
def clears_old_gradients(loss_fn, weights, x, y):
    for weight in weights.values():
        weight.grad = None
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y[:, None])


@right("per_sample_gradients")
def jacobian_of_the_losses(loss_fn, weights, x, y):
    return func.jacrev(lambda w: func.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)
