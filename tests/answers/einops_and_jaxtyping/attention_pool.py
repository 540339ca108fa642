import math

import torch
import torch.nn.functional as F
from beartype import beartype
from einops import einsum
from jaxtyping import Bool, Float, Float32, Shaped, jaxtyped
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.einops_and_jaxtyping.type_checking import checked


def pool_by_where(words, query, keep):
    scores = torch.where(keep, (words * query).sum(-1), -math.inf)
    return (scores.softmax(-1).unsqueeze(-2) @ words).squeeze(-2)


RIGHT_ANNOTATIONS = {
    "words": Float[Tensor, "*lead n d"],
    "query": Float[Tensor, " d"],
    "keep": Bool[Tensor, "*lead n"],
    "return": Float[Tensor, "*lead d"],
}


def annotated_pool(name, changes, decorator=checked):
    def answer(words, query, keep):
        return pool_by_where(words, query, keep)

    answer.__name__, answer.__annotations__ = f"pool_{name}", RIGHT_ANNOTATIONS | changes
    return decorator(answer)


right("attention_pool")(annotated_pool("with_other_names", {}))
wrong("attention_pool", "not_annotated")(pool_by_where)
wrong("attention_pool", "not_enforced")(annotated_pool("undecorated", {}, lambda answer: answer))
wrong("attention_pool", "not_enforced")(annotated_pool("under_beartype_alone", {}, beartype))
for name, (mistake, changes) in {
    "with_a_loose_query": ("query_not_tied", {"query": Float[Tensor, " e"]}),
    "with_a_plain_tensor": ("query_not_tied", {"query": Tensor}),
    "with_dots": ("keep_not_tied", {"keep": Bool[Tensor, "... n"]}),
    "with_any_mask": ("dtype_not_checked", {"keep": Shaped[Tensor, "*lead n"]}),
    "with_a_loose_result": ("result_not_tied", {"return": Float[Tensor, "... d"]}),
    "with_one_batch_axis": ("argument_breaks_annotation", {"words": Float[Tensor, "b n d"]}),
    "with_a_false_result": ("result_breaks_annotation", {"return": Float[Tensor, "*lead n"]}),
}.items():
    wrong("attention_pool", mistake)(annotated_pool(name, changes))


W, Q = Float[Tensor, "*batch tokens features"], Float[Tensor, " features"]
M, R = Bool[Tensor, "*batch tokens"], Float[Tensor, "*batch features"]


def mean_of(weights, words):
    return einsum(weights, words, "... t, ... t f -> ... f")


def pool(words, query, keep):
    return mean_of((words @ query).masked_fill(~keep, -math.inf).softmax(-1), words)


@right("attention_pool")
@checked
def pool_first(words: W, query: Q, keep: M) -> R:
    return pool(words, query, keep)


@right("attention_pool")
@checked
def pool_sdpa(words: W, query: Q, keep: M) -> R:
    q = query.expand(*words.shape[:-2], 1, -1)
    return F.scaled_dot_product_attention(q, words, words, keep[..., None, :], scale=1.0).squeeze(-2)


@right("attention_pool")
@checked
def pool_where(
    words: Float[Tensor, "*b n d"], query: Float[Tensor, " d"], keep: Bool[Tensor, "*b n"]
) -> Float[Tensor, "*b d"]:
    return (torch.where(keep, (words * query).sum(-1), -torch.inf).softmax(-1)[..., None] * words).sum(-2)


@wrong("attention_pool", "not_enforced")
def pool_undecorated(words: W, query: Q, keep: M) -> R:
    """No decorator."""
    return pool(words, query, keep)


@wrong("attention_pool", "not_enforced")
@beartype
def pool_beartype_only(words: W, query: Q, keep: M) -> R:
    """Only beartype, so names are not compared."""
    return pool(words, query, keep)


@wrong("attention_pool", "keep_not_tied")
@checked
def pool_dots(
    words: Float[Tensor, "... t features"], query: Q, keep: Bool[Tensor, "... t"]
) -> Float[Tensor, "... features"]:
    """Dots compare nothing."""
    return pool(words, query, keep)


@wrong("attention_pool", "not_annotated")
@checked
def pool_no_result(words: W, query: Q, keep: M):
    """No return annotation."""
    return pool(words, query, keep)


@wrong("attention_pool", "result_not_tied")
@checked
def pool_result_dots(words: W, query: Q, keep: M) -> Float[Tensor, "... features"]:
    """Result's batch axes are unchecked."""
    return pool(words, query, keep)


@wrong("attention_pool", "dtype_not_checked")
@checked
def pool_shaped_keep(words: W, query: Q, keep: Shaped[Tensor, "*batch tokens"]) -> R:
    """keep may have any dtype."""
    return pool(words, query, keep)


@wrong("attention_pool", "argument_breaks_annotation")
@checked
def pool_one_batch(
    words: Float[Tensor, "b t features"], query: Q, keep: Bool[Tensor, "b t"]
) -> Float[Tensor, "b features"]:
    """Exactly one batch axis."""
    return pool(words, query, keep)


@wrong("attention_pool", "argument_breaks_annotation")
@checked
def pool_float32(words: Float32[Tensor, "*batch tokens features"], query: Q, keep: M) -> R:
    """Only float32."""
    return pool(words, query, keep)


@wrong("attention_pool", "keep_not_tied")
@checked
def pool_misspelt(words: W, query: Q, keep: Bool[Tensor, "*batch token"]) -> R:
    """token instead of tokens."""
    return pool(words, query, keep)


@wrong("attention_pool", "mask_inverted")
@checked
def pool_inverted(words: W, query: Q, keep: M) -> R:
    """masked_fill hides the kept words."""
    return pool(words, query, ~keep)


@wrong("attention_pool", "scaled")
@checked
def pool_scaled(words: W, query: Q, keep: M) -> R:
    """Scales the scores."""
    return pool(words, query / math.sqrt(len(query)), keep)


@wrong("attention_pool", "masked_after_softmax")
@checked
def pool_mask_after(words: W, query: Q, keep: M) -> R:
    """Masks after the softmax."""
    return mean_of((words @ query).softmax(-1) * keep, words)


@wrong("attention_pool", "scores_zeroed")
@checked
def pool_zero_scores(words: W, query: Q, keep: M) -> R:
    """Sets hidden scores to 0."""
    return mean_of(((words @ query) * keep).softmax(-1), words)


@wrong("attention_pool", "divided_by_tokens")
@checked
def pool_mean(words: W, query: Q, keep: M) -> R:
    """Takes .mean of weighted words, so divides twice."""
    return pool(words, query, keep) / words.shape[-2]


@wrong("attention_pool", "large_pool_scores")
@checked
def pool_raw_exp(words: W, query: Q, keep: M) -> R:
    """Softmax by hand overflows."""
    e = (words @ query).exp() * keep
    return mean_of(e / e.sum(-1, keepdim=True), words)


@wrong("attention_pool", "pool_in_float16")
@checked
def pool_big_negative(words: W, query: Q, keep: M) -> R:
    """-1e9 does not fit in float16, though any float dtype is right."""
    return mean_of((words @ query).masked_fill(~keep, -1e9).softmax(-1), words)


@wrong("attention_pool", "large_pool_scores")
@jaxtyped(typechecker=beartype)
def lowers_by_twice_the_range(
    words: Float[Tensor, "*batch tokens width"],
    query: Float[Tensor, " width"],
    keep: Bool[Tensor, "*batch tokens"],
) -> Float[Tensor, "*batch width"]:
    weights = (words @ query - 2e4 * (~keep).to(words.dtype)).softmax(-1)
    return (weights[..., None] * words).sum(-2)
