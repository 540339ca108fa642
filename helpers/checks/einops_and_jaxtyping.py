import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import torch
from beartype import beartype
from einops import einsum, rearrange, reduce, repeat
from jaxtyping import TypeCheckError, jaxtyped
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.checks.how import require_no_loop, require_view
from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.reference import einops_and_jaxtyping as reference

tracked_shapes = Prediction(
    reference.tracked_shapes,
    hints=[
        "For a pattern, first write down the size of every name on the left. For a product, take "
        "one `@` at a "
        "time.",
        "The sizes in a pair of brackets multiply. `@` works on the last two axes, and broadcasts the rest.",
        "In the second line, `None` adds a batch axis. In `reduce` and `einsum`, a name that is "
        "missing on the "
        "right is gone. `...` stands for the same axes on both sides.",
    ],
)


@tracked_shapes.items_measured_by
def _predict(compute: Callable[[Tensor, Tensor, Tensor], Tensor]) -> tuple[int, ...]:
    return tuple(compute(torch.zeros(2, 6, 8), torch.zeros(2, 5, 8), torch.zeros(8, 3)).shape)


_predict(
    "x @ y.mT @ y @ w",
    "chain_of_products",
    lambda x, y, w: x @ y.mT @ y @ w,
    "Go from left to right. Each product replaces the last axis, and leaves all the others alone.",
)
_predict(
    "x[:, None] @ y.mT",
    "batch_axes_broadcast",
    lambda x, y, w: x[:, None] @ y.mT,
    "Set the last two axes of each side apart. The rest are (2, 1) and (2,): what do those broadcast to?",
)
_predict(
    "rearrange(x, 'b (r c) d -> (b c) d r', r=2)",
    "split_then_merge",
    lambda x, y, w: rearrange(x, "b (r c) d -> (b c) d r", r=2),
    "`r` and `c` multiply to the middle axis of `x`. Find `c`, and then read the right side.",
)
_predict(
    "reduce(x, 'b (t 3) d -> d t 1', 'max')",
    "reduced_axes",
    lambda x, y, w: reduce(x, "b (t 3) d -> d t 1", "max"),
    "The 3 is the size of each group, and `t` counts the groups. A 1 on the right is an axis too.",
)
_predict(
    "repeat(w, 'd k -> 4 k (d 2)')",
    "repeated_axes",
    lambda x, y, w: repeat(w, "d k -> 4 k (d 2)"),
    "A number on the right is a new axis of that size. Inside brackets, it merges with its neighbour.",
)
_predict(
    "einsum(x, y, 'b s d, c t d -> t b')",
    "summed_names",
    lambda x, y, w: einsum(x, y, "b s d, c t d -> t b"),
    "The result has the names on the right, in that order. All the others are summed over, shared or not.",
)
_predict(
    "einsum(x, w, '... d, d k -> k ...')",
    "ellipsis",
    lambda x, y, w: einsum(x, w, "... d, d k -> k ..."),
    "Which axes of `x` does `...` stand for? They come out unchanged, wherever you put them.",
)


def _numbered(*shape: int) -> Tensor:
    """Each value says where it came from."""
    return torch.arange(float(math.prod(shape))).view(shape)


image_patches = Exercise(
    reference.image_patches,
    hints=[
        "A pixel's row number says two things: which row of patches it is in, and which row "
        "within its patch.",
        "Split the height into two axes, and the width too. In a pair of brackets, the axis that changes "
        "faster goes on the right.",
        "The left side of your pattern has six names. On the right, merge the two that choose a patch, and "
        "then the three that choose a value in it. Pass the two sizes that einops cannot work out.",
    ],
)


@image_patches.case("one grey image")
def grey_image(answer: Answer, draw: Draw) -> None:
    answer(_numbered(1, 1, 4, 4), 2)


@image_patches.case(
    "an image that is not square",
    cause="A square image with a size of 2 works, but oblong images with sizes of 2 and 3 do not. The "
    "rows and the columns of patches can differ in number.",
    control=grey_image,
    explains_crash=True,
)
def oblong_image(answer: Answer, draw: Draw) -> None:
    answer(_numbered(1, 1, 4, 6), 2)
    answer(_numbered(1, 1, 12, 6), 3)


@image_patches.case(
    "three channels",
    cause="One channel works, but three do not. A patch holds all of channel 0, then all of "
    "channel 1, and so on.",
    control=oblong_image,
)
def colour_image(answer: Answer, draw: Draw) -> None:
    answer(_numbered(1, 3, 8, 10), 2)


@image_patches.case(
    "a batch of images",
    cause="One image works, but a batch with a size of 4 does not. Each image keeps its own patches.",
    control=colour_image,
)
def image_batch(answer: Answer, draw: Draw) -> None:
    answer(_numbered(5, 3, 8, 12), 4)


@image_patches.case(
    "the smallest and the largest patch",
    cause="A patch of one pixel, or of the whole image, goes wrong.",
    control=image_batch,
    explains_crash=True,
)
def extreme_patches(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 3, 4, 5), 1)
    answer(_numbered(2, 3, 4, 4), 4)


@image_patches.case(
    "images that are a permuted view",
    cause="Contiguous images work, but a permuted view does not. `view` refuses a layout that `reshape` "
    "and `rearrange` would copy.",
    control=image_batch,
    explains_crash=True,
)
def permuted_images(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 4, 6, 3).permute(0, 3, 1, 2), 2)


@image_patches.case("no loop")
def patches_at_once(answer: Answer, draw: Draw) -> None:
    require_no_loop(answer, (draw(2, 2, 4, 4), 2), (draw(22, 23, 44, 46), 2))


@image_patches.slips(
    strips="Your patches are runs of pixels in reading order, not squares. Splitting is not enough: the axes "
    "have to change places too.",
    scattered="Each of your patches takes pixels from all over the image. In a split, the position within "
    "the patch is the faster axis, and goes on the right.",
    patches_by_column="Your patches run down the columns. They should be in reading order.",
    patch_transposed="Each patch is transposed: its pixels should be listed row by row.",
    channels_last="The channels change fastest in your vectors. They should change slowest.",
)
def slipped_patches(slip: str, images: Tensor, size: int) -> Tensor:
    if slip == "strips":
        return images.reshape(len(images), -1, images.shape[1] * size * size)
    source = "b c (y rows) (x columns)" if slip == "scattered" else "b c (rows y) (columns x)"
    patches = "columns rows" if slip == "patches_by_column" else "rows columns"
    pixels = {"patch_transposed": "c x y", "channels_last": "y x c"}.get(slip, "c y x")
    return rearrange(images, f"{source} -> b ({patches}) ({pixels})", y=size, x=size)


split_heads = Exercise(
    reference.split_heads,
    hints=[
        "Two things happen: one axis becomes two, and then two axes change places.",
        "Going along the features, the head changes slowly, and the place within a head changes fast.",
        "Split the last axis into the head and the place within it, in that order. Then move the head in "
        "front of the tokens. Neither step needs a copy.",
    ],
)


@split_heads.case("one sentence, and two heads")
def two_heads(answer: Answer, draw: Draw) -> None:
    answer(_numbered(1, 3, 4), 2)


@split_heads.case(
    "a batch, with a different size on every axis",
    cause="One sentence with two heads of two features works, but not a batch in which all the sizes "
    "differ. The result is (batch, heads, tokens, width // heads).",
    control=two_heads,
    explains_crash=True,
)
def heads_of_a_batch(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 5, 12), 3)


@split_heads.case(
    "one head, and one feature per head",
    cause="It goes wrong with one head, or with one feature per head. An axis of size 1 stays in the result.",
    control=heads_of_a_batch,
    explains_crash=True,
)
def extreme_heads(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 3, 4), 1)
    answer(_numbered(2, 3, 4), 4)


@split_heads.case(
    "a view, also of a slice of a wider tensor",
    cause="A contiguous `x` works, but a sliced or a transposed one does not. Splitting one axis needs "
    "no copy, whatever the strides are.",
    control=heads_of_a_batch,
    explains_crash=True,
)
def heads_are_a_view(answer: Answer, draw: Draw) -> None:
    transposed = _numbered(5, 2, 12).transpose(0, 1), _numbered(2, 12, 5).mT
    for x in (_numbered(2, 5, 12), _numbered(2, 5, 36)[..., 12:24], *transposed):
        require_view(answer(x, 3), of=x)


@split_heads.slips(
    reshape_only="The shape is right, but a head gets whole tokens, and not a part of each. "
    "`reshape` keeps the "
    "reading order: the axes have to change places too.",
    interleaved="Your heads take turns along the features. Each should get a run of neighbours.",
    heads_stay_behind="You split the features, but leave the heads behind the tokens. They belong in front.",
)
def slipped_split(slip: str, x: Tensor, heads: int) -> Tensor:
    if slip == "reshape_only":
        return x.reshape(len(x), heads, x.shape[1], -1)
    return rearrange(x, "b t (d h) -> b h t d" if slip == "interleaved" else "b t (h d) -> b t h d", h=heads)


merge_heads = Exercise(
    reference.merge_heads,
    hints=[
        "Fill a tensor of shape (1, 2, 3, 2) with 0, 1, 2, ..., and work out on paper what "
        "token 0 should get.",
        "`reshape` can only merge axes that are neighbours. Are the two that you want to merge?",
        "Move the heads behind the tokens, and then merge them with the last axis. Or say both "
        "in one pattern.",
    ],
)


@merge_heads.starter
def broken_merge(x: Tensor) -> Tensor:
    batch, heads, tokens, size = x.shape
    return x.reshape(batch, tokens, heads * size)


@merge_heads.case("two heads and three tokens")
def merged_sentence(answer: Answer, draw: Draw) -> None:
    answer(_numbered(1, 2, 3, 2))


@merge_heads.case(
    "a batch, with a different size on every axis",
    cause="One sentence with two heads of two features works, but not a batch in which all the sizes "
    "differ. The result is (batch, tokens, heads × size).",
    control=merged_sentence,
    explains_crash=True,
)
def merged_batch(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 3, 5, 4))


@merge_heads.case(
    "axes of size 1, and a permuted view",
    cause="It goes wrong for an axis of size 1, or for an `x` that is not contiguous.",
    control=merged_batch,
    explains_crash=True,
)
def merged_oddities(answer: Answer, draw: Draw) -> None:
    answer(_numbered(2, 1, 3, 4))
    answer(_numbered(2, 3, 1, 1))
    answer(_numbered(2, 5, 3, 4).transpose(1, 2))


@merge_heads.mistake(
    "The shape is right, but each token gets features of other tokens. `reshape` keeps the reading order, in "
    "which a head's tokens are neighbours."
)
def tokens_mixed(x: Tensor) -> Tensor:
    return x.reshape(len(x), x.shape[2], -1)


@merge_heads.mistake("Your heads take turns along the features. All of head 0 should come first.")
def heads_interleaved(x: Tensor) -> Tensor:
    return rearrange(x, "b h t d -> b t (d h)")


@merge_heads.mistake(
    "The shape is right, but you swap the wrong two axes before the reshape. The order must be: "
    "tokens, heads, "
    "features."
)
def wrong_pair_swapped(x: Tensor) -> Tensor:
    return x.transpose(2, 3).reshape(len(x), x.shape[2], -1)


@merge_heads.mistake("`view` fails, because no strides can describe the merged axis. This needs a copy.")
def view_after_transpose(x: Tensor) -> Tensor:
    return x.transpose(1, 2).view(len(x), x.shape[2], -1)


TOO_LARGE_A_FILL = (
    "`float16` goes wrong, although wider dtypes work. Its largest value is 65,504, so it cannot "
    "hold a number such as -1e9. It can hold -inf."
)
"such as -1e9, but it can hold -inf."
attention_pool = Exercise(
    reference.attention_pool,
    annotate=True,
    hints=[
        "Write the annotations first. Which sizes have to agree, between the arguments and with the result?",
        "Axes that must agree share a name, and a name with a star stands for any number of axes. The body "
        "is attention with a single query, in which the words are both the keys and the values.",
        "Put `@jaxtyped(typechecker=beartype)` on top, and use `Float` three times and `Bool` once. In the "
        "body: take the dot products, give the words that are not kept -inf with `masked_fill`, "
        "apply softmax "
        "along the tokens, and add up the words with those weights.",
    ],
)


def _sentences(draw: Draw, *batch: int, tokens: int = 3, width: int = 4) -> dict[str, Tensor]:
    keep = torch.ones(*batch, tokens, dtype=torch.bool)
    return {"words": draw(*batch, tokens, width), "query": draw(width), "keep": keep}


POOL_SLIPS = {
    "equal_weights": "Every word gets the same weight, whatever its score. One way to get that is a "
    "fill that replaces the scores of the kept words.",
    "no_softmax": "You weight the words by their raw scores. The weights are the softmax of those.",
    "mask_ignored": "The words that are not kept count like all the others.",
    "mask_inverted": "Every result is NaN. That happens if the kept words get -inf: in `masked_fill`, "
    "True means replace. It also happens if a mask is multiplied by -inf, since 0 × inf is NaN.",
    "scores_zeroed": "A word that is not kept gets a score of 0, which is still a weight above "
    "0. It needs -inf.",
    "masked_after_softmax": "You drop the other words after the softmax, so the weights no "
    "longer add up to 1.",
    "scaled": "You divide the scores by the root of the width. This exercise uses the plain dot product.",
    "across_sentences": "Your softmax runs across the sentences. Each sentence's own weights "
    "should add up to 1.",
    "divided_by_tokens": "You take a mean of the weighted words. The weights add up to 1 "
    "already, so sum them.",
}


@attention_pool.slips(**POOL_SLIPS)
def slipped_pool(slip: str, words: Tensor, query: Tensor, keep: Tensor) -> Tensor:
    scores = words @ query / (math.sqrt(len(query)) if slip == "scaled" else 1)
    scores = 0 * scores if slip == "equal_weights" else scores
    if slip not in ("masked_after_softmax", "mask_ignored", "no_softmax"):
        hidden = keep if slip == "mask_inverted" else ~keep
        scores = scores.masked_fill(hidden, 0 if slip == "scores_zeroed" else -math.inf)
    weights = scores.softmax(dim=0 if slip == "across_sentences" else -1)
    weights = {"masked_after_softmax": weights * keep, "no_softmax": scores * keep}.get(slip, weights)
    return (weights[..., None] * words).sum(dim=-2) / (keep.shape[-1] if slip == "divided_by_tokens" else 1)


def _pool(answer: Answer, arguments: dict[str, Tensor]) -> None:
    """A twin has no annotations, and so would never match an annotated answer on every case."""
    result = answer(*arguments.values())
    slips = {slip: slipped_pool(slip, **arguments) for slip in POOL_SLIPS}
    alike = [
        slip for slip, wrong in slips.items() if torch.allclose(result, wrong, atol=1e-5, equal_nan=True)
    ]
    if len(alike) == 1 and (alike != ["mask_inverted"] or result.isnan().all()):
        answer.suspect(alike[0], POOL_SLIPS[alike[0]])


@attention_pool.case("a batch in which every word is kept")
def all_kept(answer: Answer, draw: Draw) -> None:
    _pool(answer, _sentences(draw, 2))


@attention_pool.case(
    "a batch in which some words are not kept",
    cause="It goes wrong when some of `keep` is False. Those words must get a weight of exactly 0, and the "
    "other weights must add up to 1.",
    control=all_kept,
)
def some_hidden(answer: Answer, draw: Draw) -> None:
    keep = torch.tensor([[True, True, True, False, False], [False, True, False, True, True]])
    _pool(answer, _sentences(draw, 2, tokens=5) | {"keep": keep})


@attention_pool.case(
    "no batch axis, and two of them",
    cause="One batch axis works, but none, or two, do not. Counted from the right, the axes of the "
    "tokens and the features are always in the same place.",
    control=some_hidden,
    explains_crash=True,
)
def any_batch(answer: Answer, draw: Draw) -> None:
    _pool(answer, _sentences(draw))
    _pool(answer, _sentences(draw, 2, 5))
    keep = torch.arange(3) != draw.integers(3, 2, 5, 1)
    _pool(answer, _sentences(draw, 2, 5) | {"keep": keep})


@attention_pool.case(
    "sizes of 1, and float64",
    cause="It goes wrong for axes of size 1, or in `float64`. The result keeps its batch axes, and the "
    "dtype of the words.",
    control=any_batch,
    explains_crash=True,
)
def other_sentences(answer: Answer, draw: Draw) -> None:
    _pool(answer, _sentences(draw, 1, tokens=1, width=1))
    _pool(answer, _sentences(draw, 2) | {"words": draw(2, 3, 4).double(), "query": draw(4).double()})


@attention_pool.case(
    "scores in the thousands",
    cause="Small scores work, but scores in the thousands do not. `exp` overflows there, where `softmax` "
    "does not, and a real score can be as low as -1e4. Only -inf is below them all.",
    control=some_hidden,
    tolerance=1e-3,
)
def large_pool_scores(answer: Answer, draw: Draw) -> None:
    words = torch.tensor([[[100.0, 1], [90, 2], [0, 3]], [[-100, 4], [-100, 5], [100, 6]]])
    answer(words, torch.tensor([100.0, 0]), torch.tensor([True, True, False]).expand(2, 3))


@attention_pool.case(
    "float16", cause=TOO_LARGE_A_FILL, control=other_sentences, explains_crash=True, tolerance=0.02
)
def pool_in_float16(answer: Answer, draw: Draw) -> None:
    keep = torch.tensor([True, False, True])
    answer(draw(3, 4).half(), draw(4).half() / 2, keep)


@attention_pool.case(
    "bfloat16",
    cause="`bfloat16` goes wrong, although other dtypes work. Any floating-point dtype is right.",
    control=pool_in_float16,
    explains_crash=True,
    tolerance=0.05,
)
def pool_in_bfloat16(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 4).bfloat16() / 2, draw(4).bfloat16() / 2, torch.tensor([True, False, True]))


def _is_refused(answer: Answer, function: Callable[..., Any], arguments: dict[str, Tensor]) -> bool:
    with answer.running():
        try:
            function(*arguments.values())
        except TypeCheckError:
            return True
    return False


def _with_the_same_annotations(answer: Answer, result: Tensor) -> Callable[..., Tensor]:
    """A function that returns `result` whatever it gets, so that only the annotations can object."""

    @wraps(inspect.unwrap(answer.function))
    def stand_in(*arguments: Tensor) -> Tensor:
        return result

    return answer.run(jaxtyped(typechecker=beartype), stand_in)


def _described(tensors: dict[str, Tensor]) -> str:
    return ", ".join(
        f"{name} {str(t.dtype).removeprefix('torch.')} {tuple(t.shape)}" for name, t in tensors.items()
    )


def _add_refusals(title: str, mistake: str, message: str, *changes: dict[str, Tensor]) -> None:
    """Each change replaces an argument of a right call, or its result, and has to be refused."""

    def refusals(answer: Answer, draw: Draw) -> dict[str, Any]:
        for change in changes:
            tensors = _sentences(draw, 2) | change
            arguments = {name: tensors[name] for name in ("words", "query", "keep")}
            stand_in = _with_the_same_annotations(answer, tensors.get("result", draw(2, 4)))
            require(
                _is_refused(answer, stand_in, arguments), mistake, message, f"accepted: {_described(tensors)}"
            )
        return {}

    attention_pool.case(title)(refusals)


def _zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.zeros(shape, dtype=dtype, device="cpu")


@attention_pool.case("annotations on everything")
def annotated(answer: Answer, draw: Draw) -> dict[str, Any]:
    signature = inspect.signature(answer.function)
    annotations = {f"`{name}`": parameter.annotation for name, parameter in signature.parameters.items()}
    annotations["the result"] = signature.return_annotation
    missing = ", ".join(name for name, annotation in annotations.items() if annotation is signature.empty)
    require(not missing, "not_annotated", f"There is no annotation on {missing} yet.")
    arguments = _sentences(draw, 2)
    fits = not _is_refused(answer, _with_the_same_annotations(answer, draw(2, 4)), arguments)
    message = "Your annotations refuse a right call. With `@jaxtyped(typechecker=beartype)` you will see why."
    require(fits, "refuses_right_call", message, f"refused: {_described(arguments | {'result': draw(2, 4)})}")
    return {}


_add_refusals(
    "a query of the wrong shape",
    "query_not_tied",
    "Your annotations accept a `query` that does not fit the words. It is one vector, as wide as each word.",
    *({"query": _zeros(*shape)} for shape in [(5,), (3,), (1,), (2, 4), (4, 1)]),
)
_add_refusals(
    "a mask of the wrong shape",
    "keep_not_tied",
    "Your annotations accept a `keep` that does not have exactly one entry for each word of each sentence.",
    *(
        {"keep": _zeros(*shape, dtype=torch.bool)}
        for shape in [(2, 4), (2, 1), (5, 3), (1, 3), (3,), (2, 3, 1)]
    ),
)
_add_refusals(
    "arguments of the wrong dtype",
    "dtype_not_checked",
    "Your annotations accept the wrong kind of dtype. `keep` holds bools, and the others hold floats.",
    {"keep": _zeros(2, 3)},
    {"keep": _zeros(2, 3, dtype=torch.int64)},
    {"words": _zeros(2, 3, 4, dtype=torch.int64)},
    {"query": _zeros(4, dtype=torch.int64)},
)
_add_refusals(
    "a body that returns the wrong thing",
    "result_not_tied",
    "Your return annotation would let a wrong result through. It is one vector of floats for each sentence, "
    "as wide as a word.",
    *({"result": _zeros(*shape)} for shape in [(2, 3), (2, 1, 4), (4,), (5, 4), (1, 4)]),
    {"result": _zeros(2, 4, dtype=torch.int64)},
)


@attention_pool.case("a wrong call of your function itself")
def enforced(answer: Answer, draw: Draw) -> dict[str, Any]:
    arguments = _sentences(draw, 2) | {"keep": torch.ones(1, 3, dtype=torch.bool)}
    is_refused = False
    # Without the decorator the body runs, and may raise whatever it likes.
    with answer.running(), suppress(Exception):
        try:
            answer.function(*arguments.values())
        except TypeCheckError:
            is_refused = True
    message = (
        "Your annotations are right, but a wrong call does not raise jaxtyping's error. That takes "
        "`@jaxtyped(typechecker=beartype)`; `@beartype` alone does not compare one argument with another."
    )
    require(is_refused, "not_enforced", message, f"not refused: {_described(arguments)}")
    return {}


ATTENTIONS = ["scaled_dot_product_attention", "_scaled_dot_product_attention_math", "flex_attention"]
causal_attention = Exercise(
    reference.causal_attention,
    barred=[
        Bar(
            [*ATTENTIONS, "_scaled_dot_product_flash_attention_for_cpu", "multi_head_attention_forward"],
            "Build it from matrix products, a mask and softmax.",
        )
    ],
    hints=[
        "Start with as many queries as keys. What is the shape of the scores, and along which axis do the "
        "weights add up to 1?",
        "With 2 queries and 5 keys, the queries belong to tokens 3 and 4. Draw that mask. How far to the "
        "right of the diagonal is its edge?",
        "Build the mask on `q.device`, from `tril` or `triu` with their edge moved, or by "
        "comparing positions. "
        "Scale the scores, fill the future with -inf, apply softmax along the keys, and "
        "multiply by the values.",
    ],
)


def _attend(answer: Answer, draw: Draw, *batch: int, queries: int, keys: int) -> None:
    answer(draw(*batch, queries, 6), draw(*batch, keys, 6), draw(*batch, keys, 4))


@causal_attention.case("one sequence")
def one_sequence(answer: Answer, draw: Draw) -> None:
    _attend(answer, draw, queries=3, keys=3)


@causal_attention.case(
    "a batch, and a batch with heads",
    cause="One sequence works, but a batch does not. With batch axes in front, `.T` reverses all the "
    "axes, and `dim=1` and `len(q)` mean something else. Axes counted from the right stay the "
    "same.",
    control=one_sequence,
    explains_crash=True,
)
def batch_axes(answer: Answer, draw: Draw) -> None:
    _attend(answer, draw, 2, queries=5, keys=5)
    _attend(answer, draw, 2, 3, queries=5, keys=5)


@causal_attention.case(
    "fewer queries than keys",
    cause="It goes wrong with fewer queries than keys. The last query belongs to the last token, and sees "
    "every key.",
    control=batch_axes,
    explains_crash=True,
)
def fewer_queries(answer: Answer, draw: Draw) -> None:
    _attend(answer, draw, queries=2, keys=5)
    _attend(answer, draw, 2, 3, queries=1, keys=7)
    _attend(answer, draw, 2, queries=3, keys=7)
    _attend(answer, draw, 2, queries=1, keys=1)


@causal_attention.case(
    "scores in the thousands",
    cause="Small scores work, but scores in the thousands do not. `exp` overflows there, where `softmax` "
    "does not, and a real score can be as low as -1e4. Only -inf is below them all.",
    control=batch_axes,
    tolerance=1e-3,
)
def large_scores(answer: Answer, draw: Draw) -> None:
    k = torch.tensor([[-1e4], [3e3], [1e4], [-2e3]]).expand(4, 4) / 2
    answer(torch.ones(4, 4), k, draw(4, 3))


@causal_attention.case(
    "bfloat16 and float64",
    cause="`float32` works, but `bfloat16` or `float64` does not. A new tensor is `float32` unless it "
    "is given a dtype, and `@` refuses a mix of two.",
    control=batch_axes,
    explains_crash=True,
    tolerance=0.05,
)
def other_dtypes(answer: Answer, draw: Draw) -> None:
    for dtype in (torch.bfloat16, torch.float64):
        answer(*(draw(2, 3, 4, dtype=dtype) / 2 for _ in "qkv"))


@causal_attention.case(
    "float16", cause=TOO_LARGE_A_FILL, control=other_dtypes, explains_crash=True, tolerance=0.02
)
def attention_in_float16(answer: Answer, draw: Draw) -> None:
    answer(*(draw(2, 3, 4, dtype=torch.float16) / 2 for _ in "qkv"))


@causal_attention.case(
    "scores in the thousands, in float16",
    cause="`float16` works for small scores, but not for those of ±1e4. A later key must get no weight, "
    "however low the scores of the others are.",
    control=attention_in_float16,
    tolerance=0.02,
)
def large_scores_in_float16(answer: Answer, draw: Draw) -> None:
    k = torch.tensor([[-1e4], [3e3], [1e4], [-2e3]]).expand(4, 4) / 2
    answer(torch.ones(4, 4).half(), k.half(), draw(4, 3).half())


class _MixedDevices(TorchDispatchMode):
    """Notes each operator whose operands a GPU would refuse. Meta lets some of them through."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        devices = {leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor) and leaf.ndim}
        name = func.__name__.partition(".")[0]
        if len(devices) > 1 and name not in ("copy_", "index", "index_put", "index_put_"):
            self.operators.append(name)
        return func(*args, **(kwargs or {}))


@causal_attention.case("inputs on the meta device")
def other_device(answer: Answer, draw: Draw) -> dict[str, str]:
    q, k = torch.empty(2, 3, 4, device="meta"), torch.empty(2, 5, 4, device="meta")
    with answer.running(), _MixedDevices() as mixed:
        try:
            answer.function(q, q, q)
            result = answer.function(q, k, k)
        except RuntimeError:
            if not mixed.operators:
                raise
    message = "A tensor that you make stays on the CPU, and meets the inputs. Make it on their device."
    require(not mixed.operators, "mixed_devices", message, f"they meet in `{''.join(mixed.operators[:1])}`")
    return {"device of the result": result.device.type}


@causal_attention.case("no loop")
def positions_at_once(answer: Answer, draw: Draw) -> None:
    require_no_loop(answer, [draw(2, 3, 4) for _ in "qkv"], [draw(22, 24, 25) for _ in "qkv"])


@causal_attention.slips(
    no_mask="Every query sees every key, the later ones too.",
    sees_only_future="Each query sees itself and the later keys. It should see itself and the earlier ones.",
    mask_inverted="You hide the past and keep the future, so the last query is left with no "
    "key, and gives NaN.",
    hides_itself="A query cannot see its own key, so the first is left with none, and gives NaN.",
    sees_next="Each query sees one key too many: that of the next token.",
    future_scores_zero="The later keys get a score of 0, which is still a weight above 0. They need -inf.",
    masked_after_softmax="You drop the later keys after the softmax, so the weights no longer add up to 1.",
    zero_times_inf="Every result is NaN. That happens if every score is -inf, and also if a mask is "
    "multiplied by -inf, since 0 × inf is NaN.",
    not_scaled="You do not divide the scores by the root of the keys' size.",
    divides_by_size="You divide the scores by the keys' size. It should be its square root.",
    scaled_by_values="You scale by the width of the values. It is the keys' size that makes the "
    "scores large.",
    scaled_by_tokens="You scale by the number of tokens. It is the keys' size that makes the scores large.",
    softmax_over_queries="Your softmax runs along the queries. Each query's weights on the keys add up to 1.",
    keys_times_queries="Your scores have a row for each key. They need a row for each query.",
    queries_come_first="With fewer queries than keys, you take the queries for those of the "
    "first tokens. They "
    "are those of the last.",
    no_softmax="You weight the values by the raw scores. The weights are the softmax of those.",
    multiplies_by_root="You multiply the scores by the root of the keys' size. They are divided by it.",
)
def slipped_attention(slip: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    (queries, size), keys = q.shape[-2:], k.shape[-2]
    squares = {"not_scaled": 1, "divides_by_size": size**2, "scaled_by_values": v.shape[-1]}
    scores = k @ q.mT if slip == "keys_times_queries" else q @ k.mT
    scores = scores / math.sqrt(
        (squares | {"scaled_by_tokens": keys, "multiplies_by_root": 1 / size}).get(slip, size)
    )
    positions = torch.arange(keys, device=q.device)
    ahead = (
        positions - (positions[:queries] if slip == "queries_come_first" else positions[-queries:])[:, None]
    )
    hidden = {
        "no_mask": ahead > keys,
        "sees_only_future": ahead < 0,
        "mask_inverted": ahead <= 0,
        "hides_itself": ahead >= 0,
        "sees_next": ahead > 1,
    }.get(slip, ahead > 0)
    if slip == "zero_times_inf":
        return (scores + (hidden * -math.inf).to(q.dtype)).softmax(dim=-1) @ v
    if slip in ("masked_after_softmax", "no_softmax"):
        return ((scores if slip == "no_softmax" else scores.softmax(dim=-1)) * ~hidden) @ v
    scores = scores.masked_fill(hidden, 0 if slip == "future_scores_zero" else -math.inf)
    return scores.softmax(dim=-2 if slip == "softmax_over_queries" else -1) @ v
