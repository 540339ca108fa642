import torch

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


@wrong("unbroadcast", "cpu_only")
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
