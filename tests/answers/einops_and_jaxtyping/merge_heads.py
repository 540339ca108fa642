import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.einops_and_jaxtyping.type_checking import checked


@right("merge_heads")
def merge_by_joining(x):
    return torch.cat(x.unbind(1), dim=-1)


@wrong("merge_heads", "result_breaks_annotation")
@checked
def merge_the_wrong_pair(x: Float[Tensor, "b h t d"]) -> Float[Tensor, "b t h*d"]:
    return x.flatten(2)


@right("merge_heads")
def merge_first(x):
    return rearrange(x, "b h t d -> b t (h d)")


@right("merge_heads")
def merge_cat(x):
    return torch.cat(x.unbind(1), -1)


@wrong("merge_heads", "heads_interleaved")
def merge_interleaved(x):
    """(d h) interleaves the heads."""
    return rearrange(x, "b h t d -> b t (d h)")


@wrong("merge_heads", "view_after_transpose")
def merge_view(x):
    """view after a transpose."""
    return x.transpose(1, 2).view(len(x), x.shape[2], -1)


@wrong("merge_heads", "tokens_mixed")
def merge_contiguous(x):
    """Adds contiguous, but never permutes."""
    return x.contiguous().view(len(x), x.shape[2], -1)


@wrong("merge_heads", "wrong_pair_swapped")
def merge_wrong_axes(x):
    """Transposes the last two axes."""
    return x.mT.reshape(len(x), x.shape[2], -1)


@wrong("merge_heads", "changed_input")
def merge_in_place(x):
    """Transposes its argument in place."""
    return x.transpose_(1, 2).flatten(2)
