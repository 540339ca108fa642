import math

import torch
import torch.nn.functional as F
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.einops_and_jaxtyping.type_checking import checked


@right("causal_attention")
def attention_with_an_added_mask(q, k, v):
    mask = q.new_full((q.shape[-2], k.shape[-2]), -math.inf).triu(k.shape[-2] - q.shape[-2] + 1)
    return F.softmax(q @ k.mT * q.shape[-1] ** -0.5 + mask, dim=-1) @ v


@wrong("causal_attention", "cpu_only")
def attention_with_a_mask_on_the_cpu(q, k, v):
    future = torch.ones(k.shape[-2], k.shape[-2]).triu(1).bool()[-q.shape[-2] :]
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill_(future, -math.inf).softmax(-1) @ v


@wrong("causal_attention", "other_dtypes")
def attention_with_a_float32_mask(q, k, v):
    mask = torch.full((k.shape[-2], k.shape[-2]), -math.inf, device=q.device).triu(1)[-q.shape[-2] :]
    return (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1) @ v


def seen(q, k, shift=0):
    n, m = q.shape[-2], k.shape[-2]
    return torch.ones(n, m, dtype=torch.bool, device=q.device).tril(m - n + shift)


def attend(q, k, v, mask=None, fill=-math.inf, by=None, dim=-1):
    mask = seen(q, k) if mask is None else mask
    return (q @ k.mT / (by or math.sqrt(q.shape[-1]))).masked_fill(~mask, fill).softmax(dim) @ v


@right("causal_attention")
@checked
def causal_first(
    q: Float[Tensor, "*batch queries size"],
    k: Float[Tensor, "*batch keys size"],
    v: Float[Tensor, "*batch keys width"],
) -> Float[Tensor, "*batch queries width"]:
    return attend(q, k, v)


@right("causal_attention")
def causal_positions(q, k, v):
    at = torch.arange(k.shape[-2], device=q.device)
    s = einsum(q * q.shape[-1] ** -0.5, k, "... q d, ... k d -> ... q k")
    s = torch.where(at[-q.shape[-2] :, None] >= at, s, torch.finfo(s.dtype).min)
    e = (s - s.amax(-1, keepdim=True)).exp()
    return einsum(e / e.sum(-1, keepdim=True), v, "... q k, ... k w -> ... q w")


@right("causal_attention")
def causal_additive(q, k, v):
    n, m = q.shape[-2], k.shape[-2]
    return F.softmax(q @ k.mT / q.shape[-1] ** 0.5 + q.new_full((m, m), -math.inf).triu(1)[-n:], -1) @ v


@wrong("causal_attention", "queries_come_first")
def causal_top_left(q, k, v):
    """Takes the queries for the first tokens."""
    return attend(q, k, v, seen(q, k).tril())


@wrong("causal_attention", "not_scaled")
def causal_unscaled(q, k, v):
    """No scaling."""
    return attend(q, k, v, by=1)


@wrong("causal_attention", "scaled_by_values")
def causal_value_scale(q, k, v):
    """Scales by the width of the values."""
    return attend(q, k, v, by=v.shape[-1] ** 0.5)


@wrong("causal_attention", "mask_inverted")
def causal_inverted(q, k, v):
    """masked_fill hides the lower triangle."""
    return attend(q, k, v, ~seen(q, k))


@wrong("causal_attention", "hides_itself")
def causal_no_self(q, k, v):
    """Hides the diagonal."""
    return attend(q, k, v, seen(q, k, -1))


@wrong("causal_attention", "sees_next")
def causal_peek(q, k, v):
    """Sees one key ahead."""
    return attend(q, k, v, seen(q, k, 1))


@wrong("causal_attention", "large_scores")
def causal_small_fill(q, k, v):
    """Fills with -1e4."""
    return attend(q, k, v, fill=-1e4)


@wrong("causal_attention", "attention_in_float16")
def causal_big_fill(q, k, v):
    """Fills with -1e9, which float16 cannot hold."""
    return attend(q, k, v, fill=-1e9)


@wrong("causal_attention", "future_scores_zero")
def causal_zero_fill(q, k, v):
    """Fills with 0."""
    return attend(q, k, v, fill=0)


@wrong("causal_attention", "softmax_over_queries")
def causal_wrong_dim(q, k, v):
    """Softmax over the queries."""
    return attend(q, k, v, dim=-2)


@wrong("causal_attention", "batch_axes")
def causal_dim_one(q, k, v):
    """Softmax over dim=1."""
    return attend(q, k, v, dim=1)


@wrong("causal_attention", "cpu_only")
def causal_cpu_mask(q, k, v):
    """Mask always on the CPU."""
    n, m = q.shape[-2], k.shape[-2]
    return attend(q, k, v, torch.ones(n, m).tril(m - n).bool())


@wrong("causal_attention", "other_dtypes")
def causal_float32_mask(q, k, v):
    """A float32 additive mask promotes half inputs."""
    n, m = q.shape[-2], k.shape[-2]
    mask = torch.full((m, m), -math.inf, device=q.device).triu(1)[-n:]
    return (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1) @ v


@wrong("causal_attention", "zero_times_inf")
def causal_times_inf(q, k, v):
    """0 * -inf is NaN."""
    return (q @ k.mT / q.shape[-1] ** 0.5 + (~seen(q, k)).to(q.dtype) * -math.inf).softmax(-1) @ v


@wrong("causal_attention", "barred")
def causal_sdpa(q, k, v):
    """Barred function."""
    return F.scaled_dot_product_attention(q, k, v, seen(q, k))


@wrong("causal_attention", "changed_input")
def causal_scales_q(q, k, v):
    """Changes q in place."""
    q /= q.shape[-1] ** 0.5
    return attend(q, k, v, by=1)


@wrong("causal_attention", "large_scores_in_float16")
def small_fill_in_float16(q, k, v):
    n, m = q.shape[-2], k.shape[-2]
    future = torch.ones(n, m, dtype=torch.bool, device=q.device).triu(m - n + 1)
    fill = -1e4 if q.dtype == torch.float16 else -1e9
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, fill).softmax(-1) @ v


@wrong("causal_attention", "cpu_only")
def past_keys_on_the_cpu(q, k, v):
    n, m = q.shape[-2], k.shape[-2]
    future = torch.ones(n, n, dtype=torch.bool, device=q.device).triu(1)
    if m > n:
        future = torch.cat([torch.zeros(n, m - n, dtype=torch.bool), future], dim=1)
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -math.inf).softmax(-1) @ v
