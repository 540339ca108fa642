import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("softmax")
def softmax_shifted_by_max(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@right("softmax")
def softmax_through_logsumexp(x, dim=-1):
    return (x - x.logsumexp(dim, keepdim=True)).exp()


@right("softmax")
def softmax_row_by_row(x, dim=-1):
    moved = x.movedim(dim, -1)
    if x.numel() == 0:
        return x.clone()
    rows = [(row - row.max().detach()).exp() for row in moved.reshape(-1, moved.shape[-1])]
    return torch.stack([row / row.sum() for row in rows]).reshape(moved.shape).movedim(-1, dim)


@right("softmax")
def softmax_in_double_by_normalize(x, dim=-1):
    shifted = x.double() - x.double().max(dim, keepdim=True).values
    return F.normalize(shifted.exp(), p=1, dim=dim).to(x.dtype)


@wrong("softmax", "no_shift")
def softmax_without_shift(x, dim=-1):
    return x.exp() / x.exp().sum(dim, keepdim=True)


@wrong("softmax", "global_maximum")
def softmax_global_max(x, dim=-1):
    e = (x - x.max()).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "shifts_by_mean")
def softmax_mean_shift(x, dim=-1):
    e = (x - x.mean(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "never_keepdim")
def softmax_no_keepdim(x, dim=-1):
    e = (x - x.amax(dim)).exp()
    return e / e.sum(dim)


@wrong("softmax", "maximum_without_keepdim")
def softmax_max_without_keepdim(x, dim=-1):
    e = (x - x.amax(dim)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "ignores_dim")
def softmax_ignores_dim(x, dim=-1):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


@wrong("softmax", "maximum_ignores_dim")
def softmax_max_on_last_axis(x, dim=-1):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "changed_input")
def softmax_shifts_argument_in_place(x, dim=-1):
    x -= x.amax(dim, keepdim=True)
    return x.exp() / x.exp().sum(dim, keepdim=True)


@wrong("softmax", "in_place")
def softmax_divides_exp_in_place(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    e /= e.sum(dim, keepdim=True)
    return e


@right("softmax")  # An odd way, but the results agree to within rounding.
def softmax_epsilon_in_denominator(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / (e.sum(dim, keepdim=True) + 1e-8)


@wrong("softmax", "clamps_scores")
def softmax_clamps_scores(x, dim=-1):
    e = x.clamp(-80, 80).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "double_precision")
def softmax_through_float32(x, dim=-1):
    e = (x.float() - x.float().amax(dim, keepdim=True)).exp()
    return (e / e.sum(dim, keepdim=True)).to(x.dtype)


@wrong("softmax", "detached_sum")
def softmax_detached_denominator(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True).detach()


@wrong("softmax", "negative_scores")
def softmax_peak_at_least_zero(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True).clamp(min=0)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "masked")
def softmax_mask_becomes_minus_1e4(x, dim=-1):
    x = x.clamp(min=-1e4)
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@right("softmax")  # An odd way, but the results agree to within rounding.
def softmax_floor_on_shifted_scores(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).clamp(min=-50).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "log_probabilities")
def softmax_forgets_exp(x, dim=-1):
    return x - x.logsumexp(dim, keepdim=True)


@wrong("softmax", "max_returns_pair")
def softmax_max_returns_pair(x, dim=-1):
    e = (x - x.max(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "barred")
def softmax_calls_barred_special(x, dim=-1):
    return torch.special.softmax(x, dim)
