import math

import torch
import torch.nn.functional as F
from beartype import beartype
from einops import einsum, rearrange
from jaxtyping import Bool, Float, Float32, Shaped, jaxtyped
from torch import Tensor

from tests.answers import right, wrong

checked = jaxtyped(typechecker=beartype)


@right("tracked_shapes")
def shapes_worked_out():
    return {
        "x @ y.mT @ y @ w": [2, 6, 3],
        "x[:, None] @ y.mT": [2, 2, 6, 5],
        "rearrange(x, 'b (r c) d -> (b c) d r', r=2)": [2 * 3, 8, 2],
        "reduce(x, 'b (t 3) d -> d t 1', 'max')": [8, 6 // 3, 1],
        "repeat(w, 'd k -> 4 k (d 2)')": [4, 3, 8 * 2],
        "einsum(x, y, 'b s d, c t d -> t b')": [5, 2],
        "einsum(x, w, '... d, d k -> k ...')": [3, 2, 6],
    }


@right("image_patches")
def patches_by_unfold(images, size):
    return images.unfold(2, size, size).unfold(3, size, size).movedim(1, 3).flatten(3).flatten(1, 2)


@wrong("image_patches", "loops")
def patches_one_by_one(images, size):
    return torch.stack([p.flatten(1) for row in images.split(size, 2) for p in row.split(size, 3)], dim=1)


@right("split_heads")
def split_by_unflatten(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


@right("merge_heads")
def merge_by_joining(x):
    return torch.cat(x.unbind(1), dim=-1)


@wrong("merge_heads", "result_breaks_annotation")
@checked
def merge_the_wrong_pair(x: Float[Tensor, "b h t d"]) -> Float[Tensor, "b t h*d"]:
    return x.flatten(2)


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


@right("causal_attention")
def attention_with_an_added_mask(q, k, v):
    mask = q.new_full((q.shape[-2], k.shape[-2]), -math.inf).triu(k.shape[-2] - q.shape[-2] + 1)
    return F.softmax(q @ k.mT * q.shape[-1] ** -0.5 + mask, dim=-1) @ v


@wrong("causal_attention", "mixed_devices")
def attention_with_a_mask_on_the_cpu(q, k, v):
    future = torch.ones(k.shape[-2], k.shape[-2]).triu(1).bool()[-q.shape[-2] :]
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill_(future, -math.inf).softmax(-1) @ v


@wrong("causal_attention", "other_dtypes")
def attention_with_a_float32_mask(q, k, v):
    mask = torch.full((k.shape[-2], k.shape[-2]), -math.inf, device=q.device).triu(1)[-q.shape[-2] :]
    return (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1) @ v


SHAPES = {
    "x @ y.mT @ y @ w": (2, 6, 3),
    "x[:, None] @ y.mT": (2, 2, 6, 5),
    "rearrange(x, 'b (r c) d -> (b c) d r', r=2)": (6, 8, 2),
    "reduce(x, 'b (t 3) d -> d t 1', 'max')": (8, 2, 1),
    "repeat(w, 'd k -> 4 k (d 2)')": (4, 3, 16),
    "einsum(x, y, 'b s d, c t d -> t b')": (5, 2),
    "einsum(x, w, '... d, d k -> k ...')": (3, 2, 6),
}
K = list(SHAPES)


@right("tracked_shapes")
def shapes_first():
    return dict(SHAPES)


@right("tracked_shapes")
def shapes_sizes():
    return {k: torch.Size(v) for k, v in reversed(SHAPES.items())}


@wrong("tracked_shapes", "batch_axes_broadcast")
def shapes_no_broadcast():
    """Does not broadcast the new axis against y's batch."""
    return SHAPES | {K[1]: (2, 1, 6, 5)}


@wrong("tracked_shapes", "split_then_merge")
def shapes_t_is_three():
    """Takes the 3 for t, and swaps r with c."""
    return SHAPES | {K[3]: (8, 3, 1), K[2]: (4, 8, 3)}


@wrong("tracked_shapes", "unanswered")
def shapes_one_left():
    """Leaves one blank."""
    return SHAPES | {K[6]: ...}


def patches(x, size, out):
    return rearrange(x, f"b c (h p) (w q) -> b {out}", p=size, q=size)


@right("image_patches")
@checked
def patches_first(
    images: Float[Tensor, "batch channels height width"], size: int
) -> Float[Tensor, "batch patches channels*{size}*{size}"]:
    return patches(images, size, "(h w) (c p q)")


@right("image_patches")
def patches_unfold(images, size):
    return F.unfold(images, size, stride=size).mT


@right("image_patches")
def patches_tensor_unfold(images, size):
    return images.unfold(2, size, size).unfold(3, size, size).movedim(1, 3).flatten(3).flatten(1, 2)


@wrong("image_patches", "channels_last")
def patches_channel_last(images, size):
    """Channel changes fastest within a patch."""
    return patches(images, size, "(h w) (p q c)")


@wrong("image_patches", "patches_by_column")
def patches_column_order(images, size):
    """Patches go down and then across."""
    return patches(images, size, "(w h) (c p q)")


@wrong("image_patches", "patch_transposed")
def patches_transposed(images, size):
    """Each patch is flattened column by column."""
    return patches(images, size, "(h w) (c q p)")


@wrong("image_patches", "scattered")
def patches_strided(images, size):
    """Splits as (p h), so a patch is a scattered grid."""
    return rearrange(images, "b c (p h) (q w) -> b (h w) (c p q)", p=size, q=size)


@wrong("image_patches", "strips")
def patches_reshape(images, size):
    """Bare reshape."""
    return images.reshape(len(images), -1, images.shape[1] * size * size)


@wrong("image_patches", "result_breaks_annotation")
@checked
def patches_size_as_count(
    images: Float[Tensor, "batch channels height width"], size: int
) -> Float[Tensor, "batch patches channels*{size}*{size}"]:
    """Takes size for the number of patches per side."""
    return rearrange(images, "b c (h p) (w q) -> b (h w) (c p q)", h=size, w=size)


@wrong("image_patches", "loops")
def patches_loop(images, size):
    """Loops."""
    rows, columns = (range(0, n, size) for n in images.shape[2:])
    return torch.stack([images[..., i : i + size, j : j + size].flatten(1) for i in rows for j in columns], 1)


@wrong("image_patches", "permuted_images")
def patches_view_only(images, size):
    """view(-1) fails for images that are not contiguous."""
    return patches(images.view(-1).view(images.shape), size, "(h w) (c p q)")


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


@wrong("causal_attention", "mixed_devices")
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


@wrong("split_heads", "heads_are_a_view")
def features_taken_as_adjacent(x, heads):
    batch, tokens, width = x.shape
    size = width // heads
    return x.as_strided((batch, heads, tokens, size), (x.stride(0), size, x.stride(1), 1))


@wrong("attention_pool", "large_pool_scores")
@jaxtyped(typechecker=beartype)
def lowers_by_twice_the_range(
    words: Float[Tensor, "*batch tokens width"],
    query: Float[Tensor, " width"],
    keep: Bool[Tensor, "*batch tokens"],
) -> Float[Tensor, "*batch width"]:
    weights = (words @ query - 2e4 * (~keep).to(words.dtype)).softmax(-1)
    return (weights[..., None] * words).sum(-2)


@wrong("causal_attention", "large_scores_in_float16")
def small_fill_in_float16(q, k, v):
    n, m = q.shape[-2], k.shape[-2]
    future = torch.ones(n, m, dtype=torch.bool, device=q.device).triu(m - n + 1)
    fill = -1e4 if q.dtype == torch.float16 else -1e9
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, fill).softmax(-1) @ v


@wrong("causal_attention", "mixed_devices")
def past_keys_on_the_cpu(q, k, v):
    n, m = q.shape[-2], k.shape[-2]
    future = torch.ones(n, n, dtype=torch.bool, device=q.device).triu(1)
    if m > n:
        future = torch.cat([torch.zeros(n, m - n, dtype=torch.bool), future], dim=1)
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -math.inf).softmax(-1) @ v
