import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("lookup_backward")
def lookup_by_accumulating_put(grad_out, ids, rows):
    return grad_out.new_zeros(rows, grad_out.shape[-1]).index_put((ids,), grad_out, accumulate=True)


@wrong("lookup_backward", "last_use_wins")
def lookup_by_plus_equals(grad_out, ids, rows):
    grad_table = grad_out.new_zeros(rows, grad_out.shape[-1])
    grad_table[ids] += grad_out
    return grad_table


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
