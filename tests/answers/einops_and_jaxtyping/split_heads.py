import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.einops_and_jaxtyping.type_checking import checked


@right("split_heads")
def split_by_unflatten(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


@right("split_heads")
@checked
def split_first(
    x: Float[Tensor, "batch tokens width"], heads: int
) -> Float[Tensor, "batch {heads} tokens width//{heads}"]:
    return rearrange(x, "b t (h d) -> b h t d", h=heads)


@right("split_heads")
def split_unflatten(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


@right("split_heads")
def split_strides(x, heads):
    (b, t, w), (sb, st, sw) = x.shape, x.stride()
    return x.as_strided((b, heads, t, w // heads), (sb, sw * (w // heads), st, sw))


@wrong("split_heads", "interleaved")
def split_interleaved(x, heads):
    """(d h) deals features out in turn."""
    return rearrange(x, "b t (d h) -> b h t d", h=heads)


@wrong("split_heads", "reshape_only")
def split_reshape(x, heads):
    """Bare reshape."""
    return x.reshape(len(x), heads, x.shape[1], -1)


@wrong("split_heads", "copies")
def split_stack(x, heads):
    """Copies."""
    return torch.stack(x.chunk(heads, -1), 1)


@wrong("split_heads", "copies")
def split_contiguous_first(x, heads):
    """Copies when x is not contiguous."""
    return split_unflatten(x.contiguous(), heads)


@wrong("split_heads", "result_breaks_annotation")
@checked
def split_no_transpose(
    x: Float[Tensor, "batch tokens width"], heads: int
) -> Float[Tensor, "batch {heads} tokens width//{heads}"]:
    """Leaves the heads behind the tokens."""
    return x.unflatten(-1, (heads, -1))


@wrong("split_heads", "heads_are_a_view")
def features_taken_as_adjacent(x, heads):
    batch, tokens, width = x.shape
    size = width // heads
    return x.as_strided((batch, heads, tokens, size), (x.stride(0), size, x.stride(1), 1))
