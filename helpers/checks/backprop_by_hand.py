from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from helpers.checks.how import NO_AUTOGRAD
from helpers.data import spiral
from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.values.comparison import first_difference
from helpers.reference import backprop_by_hand as reference

EMPTY_SUM = "Given an empty list of axes, `sum` sums over all of them."

unbroadcast = Exercise(
    reference.unbroadcast,
    barred=[Bar(["sum_to_size", "_grad_sum_to_size"], "It is the very function that you are to write.")],
    hints=[
        "Write the two shapes one above the other, lined up from the right. Along which axes was the small "
        "tensor repeated?",
        "There are two kinds: axes that broadcasting added in front, which must go, and axes that it "
        "stretched from size 1, which must stay, with size 1.",
        "Sum away the first axis until the numbers of axes agree. Then sum, with `keepdim=True`, along each "
        "axis at which `shape` has a 1.",
    ],
)


@unbroadcast.case("one axis added in front")
def added_axis(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 3), (3,))
    answer(draw(2, 3), (3,))


@unbroadcast.case(
    "a stretched first axis",
    cause="An added axis works, but a stretched one does not. It is summed and stays, with size 1: see "
    f"`keepdim`. {EMPTY_SUM}",
    control=added_axis,
    explains_crash=True,
)
def stretched_axis(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3), (1, 3))


@unbroadcast.case(
    "a stretched axis further in",
    cause="A stretched first axis works, but a later one does not. Any axis of size 1 can be stretched.",
    control=stretched_axis,
    explains_crash=True,
)
def stretched_later(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3), (2, 1))
    answer(draw(2, 4, 3), (2, 1, 3))


@unbroadcast.case(
    "several added axes",
    cause="One added axis works, but several do not. After each sum, the other axes move up by one.",
    control=added_axis,
    explains_crash=True,
)
def several_added(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 2, 3), (3,))
    answer(draw(3, 3, 3, 3, 2), (3, 2))


@unbroadcast.case(
    "several stretched axes",
    cause="One stretched axis works, but several do not. If a sum drops its axis, the later ones move.",
    control=stretched_later,
    explains_crash=True,
)
def several_stretched(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 2, 3), (1, 2, 1))
    answer(draw(4, 2, 3), (1, 1, 3))


@unbroadcast.case(
    "added and stretched axes together",
    cause="Each kind of axis works alone, but not both at once. Shapes line up from the right.",
    control=several_stretched,
    explains_crash=True,
)
def both_kinds(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 2, 3), (2, 1))
    answer(draw(3, 3, 3), (1, 3))
    answer(draw(5, 4, 2, 3), torch.Size([4, 1, 3]))


@unbroadcast.case(
    "nothing was broadcast",
    cause=f"It goes wrong when the shapes are equal. The gradient then comes back as it is. {EMPTY_SUM}",
    control=both_kinds,
    explains_crash=True,
)
def equal_shapes(answer: Answer, draw: Draw) -> None:
    for shape in [(2, 3), (1, 3), ()]:
        answer(draw(*shape), shape)


@unbroadcast.case(
    "a single number",
    cause="A tensor with one element goes wrong. The shapes (), (1,) and (1, 1) are all different.",
    control=both_kinds,
    explains_crash=True,
)
def single_number(answer: Answer, draw: Draw) -> None:
    for shape in [(), (1,), (1, 1)]:
        answer(draw(2, 3), shape)


@unbroadcast.case(
    "added axes of size 1",
    cause="It goes wrong when `grad` has an axis of size 1. An added axis has to go even then, and an "
    "axis of size 1 in `shape` has to stay.",
    control=both_kinds,
    explains_crash=True,
)
def added_ones(answer: Answer, draw: Draw) -> None:
    answer(draw(1, 3), (3,))
    answer(draw(1, 2, 1, 3), (1, 3))


@unbroadcast.case(
    "axes of size 0",
    cause="An axis of size 0 goes wrong. A 1 also broadcasts to 0, and the sum of nothing is zero.",
    control=both_kinds,
    explains_crash=True,
)
def empty_axes(answer: Answer, draw: Draw) -> None:
    answer(draw(0, 3), (1, 3))
    answer(draw(0, 3), (3,))
    answer(draw(2, 0), (0,))


@unbroadcast.case(
    "a gradient that is not contiguous",
    cause="A gradient that is not contiguous goes wrong. `view` cannot handle every layout.",
    control=both_kinds,
    explains_crash=True,
)
def strided_gradient(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 2, 4).permute(2, 1, 0), (3,))
    answer(draw(3).expand(4, 2, 3), (2, 1))


@unbroadcast.case(
    "float64",
    cause="float32 works, but float64 does not. The result keeps the dtype of `grad`, and all its precision.",
    control=both_kinds,
)
def precise_gradient(answer: Answer, draw: Draw) -> None:
    answer(100 * draw(4, 2, 3, dtype=torch.float64), (2, 1))


@unbroadcast.slips(
    averages="You average the copies. Each was a use of the same element, and uses add up.",
    takes_one_copy="You keep the gradient of the first copy alone. All the copies contribute.",
    sums_last_axes="You sum away axes at the end. Broadcasting adds its new axes in front.",
    keeps_added_axes="The added axes are still there, with size 1. They have to go.",
    ignores_added_axes="The axes that broadcasting added in front are never summed away.",
    one_added_axis="You sum away only one added axis. There can be several.",
    ignores_stretched_axes="The axes that were stretched from size 1 are never summed.",
    drops_stretched_axes="The stretched axes are gone from your result. They must stay, with size 1.",
    one_stretched_axis="You sum along only the first stretched axis. There can be several.",
    sums_over_no_axes="With no axis to sum along, your result is a single total. `sum(dim=())` does not "
    "mean 'no axes': it sums all of them.",
    only_longer_axes="You sum only where the gradient is longer than 1. But 1 also broadcasts to 0.",
)
def slipped_unbroadcast(slip: str, grad: Tensor, shape: tuple[int, ...]) -> Tensor:
    def total(tensor: Tensor, axis: int, keepdim: bool) -> Tensor:
        tensor = tensor.narrow(axis, 0, min(1, tensor.shape[axis])) if slip == "takes_one_copy" else tensor
        return (torch.mean if slip == "averages" else torch.sum)(tensor, axis, keepdim)

    added = grad.ndim - len(shape)
    if slip == "sums_over_no_axes" and not added:
        grad = grad.sum(dim=())
    for axis in range({"ignores_added_axes": 0, "one_added_axis": min(added, 1)}.get(slip, added)):
        stays = slip == "keeps_added_axes"
        grad = total(grad, -1 if slip == "sums_last_axes" else axis * stays, stays)
    stretched = [axis for axis in range(-len(shape), 0) if shape[axis] == 1]
    if slip == "sums_over_no_axes":
        stretched = [axis + len(shape) for axis in stretched]
    for axis in {"ignores_stretched_axes": [], "one_stretched_axis": stretched[:1]}.get(slip, stretched):
        if slip != "only_longer_axes" or grad.shape[axis] > 1:
            grad = total(grad, axis, slip != "drops_stretched_axes")
    return grad


lookup_backward = Exercise(
    reference.lookup_backward,
    barred=[NO_AUTOGRAD],
    hints=[
        "Try it on `ids = [1, 1]`, and compare with autograd. How often is row 1 used?",
        "`grad_table[ids] += grad_out` is no cure: it reads the rows, adds, and writes them back, so the "
        "last write still wins. You need an operation that adds as it writes.",
        "Flatten `ids` to one axis, and `grad_out` to a matrix. Then `index_add_` can add each of its "
        "rows to the row of the table that it came from. It takes the axis, the vector of ids, and the rows.",
    ],
)


@lookup_backward.case("each row used at most once")
def distinct_ids(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 2), torch.tensor([3, 0, 2]), 4)


@lookup_backward.case(
    "a row used several times",
    cause="A row that is looked up several times goes wrong. It gets the sum of all those gradients.",
    control=distinct_ids,
)
def repeated_ids(answer: Answer, draw: Draw) -> None:
    answer(draw(5, 2), torch.tensor([1, 3, 1, 1, 0]), 4)


@lookup_backward.case(
    "unused rows at the end",
    cause="It goes wrong when the last rows are never looked up. The result still has `rows` rows, and "
    "those get zeros.",
    control=repeated_ids,
    explains_crash=True,
)
def unused_rows(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 2), torch.tensor([1, 0, 1]), 5)


@lookup_backward.case(
    "ids with two and three axes",
    cause="One axis of ids works, but more do not. Every position in them is one use of a row.",
    control=repeated_ids,
    explains_crash=True,
)
def batches_of_ids(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3, 4), torch.tensor([[4, 1, 4], [0, 4, 1]]), 5)
    answer(draw(2, 3, 4, 6), draw.integers(5, 2, 3, 4), 5)


@lookup_backward.case(
    "tensors that are not contiguous",
    cause="A tensor that is not contiguous goes wrong. `view` cannot handle every layout; `reshape` can.",
    control=batches_of_ids,
    explains_crash=True,
)
def strided_ids(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 2, 4).transpose(0, 1), draw.integers(5, 3, 2).T, 5)


@lookup_backward.case(
    "one id, one row, and a width of 1",
    cause="A size of 1 goes wrong. The result still has the shape (rows, width).",
    control=batches_of_ids,
    explains_crash=True,
)
def single_lookup(answer: Answer, draw: Draw) -> None:
    answer(draw(1, 3), torch.tensor([2]), 4)
    answer(draw(3, 2), torch.tensor([0, 0, 0]), 1)
    answer(draw(2, 2, 1), torch.tensor([[1, 0], [1, 1]]), 3)


@lookup_backward.case(
    "a float64 gradient",
    cause="A float64 gradient goes wrong. `torch.zeros` makes float32 unless it is told otherwise.",
    control=repeated_ids,
    explains_crash=True,
)
def precise_rows(answer: Answer, draw: Draw) -> None:
    answer(100 * draw(3, 2, dtype=torch.float64), torch.tensor([1, 2, 1]), 3)


@lookup_backward.slips(
    last_use_wins="A row that is used several times gets the gradient of only one use. `=` does that, and "
    "so does `+=`, which reads all the rows before it writes any.",
    first_column_only="Only the first column is filled. `scatter_add_` does not broadcast its index: it "
    "needs one entry for each number that it moves.",
    averages_uses="You average over the uses of a row. They add up.",
    counts_uses="You count how often each row is used, and leave out `grad_out`.",
    all_zeros="Your result is all zeros, so no gradient reaches the table. Without a final `_`, "
    "`index_add` returns a new tensor. And `grad_table[ids]` is a copy, so a method that writes "
    "to it changes nothing.",
)
def slipped_lookup(slip: str, grad_out: Tensor, ids: Tensor, rows: int) -> Tensor:
    uses = F.one_hot(ids.flatten(), rows).T.to(grad_out.dtype)
    if slip == "last_use_wins":
        uses = uses * (uses.cumsum(1) == uses.sum(1, keepdim=True))
    if slip == "first_column_only":
        grad_out = grad_out * (torch.arange(grad_out.shape[-1]) == 0)
    if slip == "all_zeros":
        uses = 0 * uses
    if slip == "averages_uses":
        uses = uses / uses.sum(1, keepdim=True).clamp(min=1)
    return uses @ (torch.ones_like(grad_out) if slip == "counts_uses" else grad_out).flatten(end_dim=-2)


@lookup_backward.starter
def by_assignment(grad_out: Tensor, ids: Tensor, rows: int) -> Tensor:
    grad_table = grad_out.new_zeros(rows, grad_out.shape[-1])
    grad_table[ids] = grad_out
    return grad_table


linear_backward = Exercise(
    reference.linear_backward,
    barred=[NO_AUTOGRAD],
    hints=[
        "Write the forward pass as an einsum, for one batch axis. The lesson's `w` was (in, out), and this "
        "weight is (out, in).",
        "Each gradient has the shape of its tensor, and is summed over every axis that this tensor lacks. "
        "The weight and the bias lack all the batch axes.",
        "The gradient for `x` is one matmul, whatever the batch axes. For the other two, first flatten `x` "
        "and `grad_out` into matrices with a row per sample.",
    ],
)


def _linear(answer: Answer, x: Tensor, weight: Tensor, grad_out: Tensor) -> dict[str, Tensor]:
    return dict(zip(("for x", "for weight", "for bias"), answer(x, weight, grad_out), strict=True))


@linear_backward.case("square matrices, on which a misplaced transpose gives numbers and no error")
def square(answer: Answer, draw: Draw) -> object:
    return _linear(answer, draw(3, 3), draw(3, 3), draw(3, 3))


@linear_backward.case(
    "three different sizes",
    cause="Square matrices work, but not three different sizes. `x` is (batch, in), `weight` is (out, "
    "in), and `grad_out` is (batch, out).",
    control=square,
    explains_crash=True,
)
def rectangular(answer: Answer, draw: Draw) -> object:
    return _linear(answer, draw(4, 3), draw(2, 3), draw(4, 2))


@linear_backward.case(
    "two batch axes",
    cause="One batch axis works, but two do not. The gradients for the weight and the bias are summed over "
    "both, and that for `x` keeps both. `.T` reverses all of a tensor's axes.",
    control=rectangular,
    explains_crash=True,
)
def two_batch_axes(answer: Answer, draw: Draw) -> object:
    return _linear(answer, draw(5, 4, 3), draw(2, 3), draw(5, 4, 2))


@linear_backward.case(
    "three and four batch axes",
    cause="Two batch axes work, but more do not. There can be any number.",
    control=two_batch_axes,
    explains_crash=True,
)
def many_batch_axes(answer: Answer, draw: Draw) -> object:
    return [_linear(answer, draw(*batch, 3), draw(5, 3), draw(*batch, 5)) for batch in [(2, 4, 2), (2,) * 4]]


@linear_backward.case(
    "tensors that are not contiguous",
    cause="A tensor that is not contiguous goes wrong. `view` cannot handle every layout; `reshape` can.",
    control=two_batch_axes,
    explains_crash=True,
)
def strided_layer(answer: Answer, draw: Draw) -> object:
    return [
        _linear(answer, draw(4, 5, 3).transpose(0, 1), draw(3, 2).T, draw(5, 4, 2)),
        _linear(answer, draw(5, 4, 3), draw(2, 6)[:, ::2], draw(4, 2).expand(5, 4, 2)),
    ]


@linear_backward.case(
    "axes of size 1",
    cause="An axis of size 1 goes wrong. Each gradient still has the shape of its own tensor.",
    control=two_batch_axes,
    explains_crash=True,
)
def sizes_of_one(answer: Answer, draw: Draw) -> object:
    sizes = [((1,), 3, 2), ((4,), 1, 2), ((4, 1), 3, 1)]
    return [_linear(answer, draw(*batch, n), draw(m, n), draw(*batch, m)) for batch, n, m in sizes]


@linear_backward.case(
    "float64",
    cause="float32 works, but float64 does not. The gradients keep the dtype of the inputs, and all its "
    "precision.",
    control=two_batch_axes,
    explains_crash=True,
)
def precise_layer(answer: Answer, draw: Draw) -> object:
    return _linear(answer, *(10 * draw(*shape, dtype=torch.float64) for shape in [(4, 3), (2, 3), (4, 2)]))


@linear_backward.slips(
    x_through_transpose="For `x`, you multiply by `weight.T` again. Backward takes the matrix the other way.",
    weight_gradient_transposed="The gradient for the weight is transposed. This weight is (out, in).",
    batch_not_contracted="For the weight, you compute `grad_out @ x`. The product must sum over the samples.",
    wrong_order="The gradients are in the wrong order. Return those for `x`, `weight` and `bias`.",
    weight_averaged="The gradient for the weight is averaged over the samples. Uses add up; if the loss is "
    "a mean, that factor is in `grad_out` already.",
    bias_averaged="The gradient for the bias is averaged over the samples. Uses add up.",
    both_averaged="You average over the samples. Uses add up; if the loss is a mean, that factor is in "
    "`grad_out` already.",
    bias_not_summed="The gradient for the bias still has its batch axes. All the samples share one bias.",
    bias_summed_over_outputs="For the bias, you sum over the outputs. It is the samples that share it.",
    bias_is_constant="The gradient for the bias is all ones. That is its slope, without `grad_out`.",
    bias_over_one_axis="For the bias, you sum over only one batch axis. There can be several.",
    weight_per_batch="The gradient for the weight keeps a batch axis. A batched matmul sums over only one.",
    x_left_flat="The gradient for `x` has its batch axes flattened. It must have the shape of `x`.",
    bias_keeps_axis="The gradient for the bias has an extra axis of size 1. Its shape is (out,).",
    bias_single_total="The gradient for the bias is a single total. Each output has a bias of its own.",
    squeezes="An axis of size 1 is missing from a gradient. `squeeze()` with no `dim` removes every such "
    "axis.",
)
def slipped_linear(slip: str, x: Tensor, weight: Tensor, grad_out: Tensor) -> tuple[Tensor, ...]:
    rows, grads = x.flatten(end_dim=-2), grad_out.flatten(end_dim=-2)
    for_x, for_weight, for_bias = grad_out @ weight, grads.T @ rows, grads.sum(0)
    results: dict[str, Callable[[], tuple[Tensor, ...]]] = {
        "x_through_transpose": lambda: (grad_out @ weight.T, for_weight, for_bias),
        "weight_gradient_transposed": lambda: (for_x, for_weight.T, for_bias),
        "batch_not_contracted": lambda: (for_x, grads @ rows, for_bias),
        "wrong_order": lambda: (for_weight, for_x, for_bias),
        "weight_averaged": lambda: (for_x, for_weight / len(rows), for_bias),
        "bias_averaged": lambda: (for_x, for_weight, grads.mean(0)),
        "both_averaged": lambda: (for_x, for_weight / len(rows), grads.mean(0)),
        "bias_not_summed": lambda: (for_x, for_weight, grad_out),
        "bias_summed_over_outputs": lambda: (for_x, for_weight, grads.sum(1)),
        "bias_is_constant": lambda: (for_x, for_weight, torch.ones_like(for_bias)),
        "bias_over_one_axis": lambda: (for_x, for_weight, grad_out.sum(0)),
        "weight_per_batch": lambda: (for_x, grad_out.mT @ x, for_bias),
        "bias_keeps_axis": lambda: (for_x, for_weight, for_bias[None]),
        "bias_single_total": lambda: (for_x, for_weight, for_bias.sum()),
        "squeezes": lambda: (for_x.squeeze(), for_weight.squeeze(), for_bias.squeeze()),
        "x_left_flat": lambda: (grads @ weight, for_weight, for_bias),
    }
    return results[slip]()


numerical_gradient = Exercise(
    reference.numerical_gradient,
    barred=[NO_AUTOGRAD],
    hints=[
        "Each element of the gradient is the slope in a direction of its own. Which direction?",
        "Convert before you nudge. And changing one tensor back and forth has traps: `reshape` may copy, "
        "and `f` may return a view of what it was given. New tensors for each call avoid them all.",
        "For each flat position, make a tensor of zeros with `eps` at that position, in the shape of `x`. "
        "Call `f` on the float64 point plus it and minus it, and divide the difference by the distance.",
    ],
)


def tangled(x: Tensor) -> Tensor:
    return x.flatten().cumsum(0).sin().sum() + (x**3).sum()


def last_element(x: Tensor) -> Tensor:
    return x[-1]


def row_times_column(x: Tensor) -> Tensor:
    return x[0] @ x[:, 1]


def branching(x: Tensor) -> Tensor:
    return (x**2).sum() if x[0].item() > 0 else x.sum()


def ripple(x: Tensor) -> Tensor:
    return (1e5 * x).sin().sum() / 1e5


@numerical_gradient.case("a vector")
def plain_vector(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3, dtype=torch.float64), 1e-5)


@numerical_gradient.case(
    "a large step",
    cause="With a large `eps`, your result is not (f(x + eps) - f(x - eps)) / (2 eps) for each element.",
    control=plain_vector,
)
def large_step(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3, dtype=torch.float64), 0.25)


@numerical_gradient.case(
    "a large step, to 11 digits",
    cause="Your slopes are right to about 7 digits, but not to 11. float32 holds only about 7, and a "
    "new tensor is float32 unless it is given a dtype.",
    control=large_step,
    tolerance=1e-11,
)
def rounded_slopes(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3, dtype=torch.float64), 0.25)


@numerical_gradient.case(
    "no eps given",
    cause="It works when `eps` is given, but not when it is left out. The default is `eps=1e-6`.",
    control=large_step,
    explains_crash=True,
)
def default_step(answer: Answer, draw: Draw) -> None:
    answer(ripple, torch.tensor([1e-5, 3e-5], dtype=torch.float64))


@numerical_gradient.case(
    "three axes, and none",
    cause="A vector works, but other shapes do not.",
    control=plain_vector,
    explains_crash=True,
)
def other_shapes(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(2, 3, 2, dtype=torch.float64))
    answer(tangled, draw(dtype=torch.float64))


@numerical_gradient.case(
    "a function of rows and columns, and axes of size 1",
    cause="It goes wrong for an `f` that indexes a matrix, or for an axis of size 1. Both what `f` gets "
    "and the result have the shape of `x`.",
    control=other_shapes,
    explains_crash=True,
)
def keeps_shape(answer: Answer, draw: Draw) -> None:
    answer(row_times_column, draw(2, 2, dtype=torch.float64))
    answer(tangled, draw(1, 2, 1, dtype=torch.float64))


@numerical_gradient.case(
    "float32 and 16-bit inputs",
    cause="A float64 input works, but a narrower one does not. All the work is to be in float64: in "
    "float32, `x + eps` rounds much of `eps` away.",
    control=plain_vector,
    explains_crash=True,
)
def single_precision(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3))
    answer(tangled, draw(2, dtype=torch.float16))
    answer(tangled, draw(2, dtype=torch.bfloat16))


@numerical_gradient.case(
    "a transposed input",
    cause="An input that is not contiguous goes wrong. `clone` and `zeros_like` keep its layout, so "
    "flattening them is an error or a copy, and a write into a copy is lost.",
    control=other_shapes,
    explains_crash=True,
)
def transposed_point(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3, 2, dtype=torch.float64).T)


@numerical_gradient.case(
    "an expanded input",
    cause="It goes wrong for an expanded input. Its elements share one slot, so a write to one moves "
    "them all, and `double()` makes no copy of a float64 tensor.",
    control=transposed_point,
    explains_crash=True,
)
def expanded_point(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(1, dtype=torch.float64).expand(3))


@numerical_gradient.case(
    "an input that requires grad",
    cause="It goes wrong when `x` requires grad. Autograd refuses writes to such a leaf, and `detach` "
    "gives its values without that mark.",
    control=plain_vector,
    explains_crash=True,
)
def recorded_point(answer: Answer, draw: Draw) -> None:
    answer(tangled, draw(3, dtype=torch.float64).requires_grad_())


@numerical_gradient.case(
    "a function that returns x[-1]",
    cause="It goes wrong for an `f` that returns a view of its argument. A later write to that argument "
    "changes the earlier result too.",
    control=plain_vector,
)
def returns_a_view(answer: Answer, draw: Draw) -> None:
    answer(last_element, draw(3, dtype=torch.float64))


@numerical_gradient.case(
    "a function that branches on a value",
    cause="It goes wrong for an `f` that calls `item` and has an `if`. It can be any function of one tensor "
    "with the shape of `x`.",
    control=plain_vector,
    explains_crash=True,
)
def python_branch(answer: Answer, draw: Draw) -> None:
    answer(branching, torch.tensor([0.7, -1.3], dtype=torch.float64))


@numerical_gradient.slips(
    one_sided="You compare f(x + eps) with f(x). A central difference goes from x - eps to x + eps.",
    divides_by_eps="Your slopes are twice too large. From x - eps to x + eps is a distance of 2 eps.",
    never_below="Your slopes are about half the true ones, as if the lower point were x itself. One way to "
    "get that is `old = x[i]`, which is a view, and moves with the nudge.",
    half_steps="You go eps / 2 to each side. Here `eps` is the distance to each side.",
    nudges_everything="You nudge all the elements at once, which gives the sum of their slopes.",
    not_put_back="An element stays nudged while you work on the next ones.",
    ignores_eps="Your step is the same whatever `eps` says.",
    all_zero="Every slope is 0, so `f` gives the same at both points. That happens if the nudge is written "
    "into a copy, or if both calls see one and the same tensor.",
    multiplies_by_eps="You multiply by `eps`, as `/ 2 * eps` does. The divisor is the whole distance, `(2 "
    "* eps)`.",
)
def slipped_differences(slip: str, f: Callable[[Tensor], Tensor], x: Tensor, eps: float = 1e-6) -> Tensor:
    eps = {"half_steps": eps / 2, "ignores_eps": 1e-6}.get(slip, eps)
    point, slopes = x.detach().double(), []
    for unit in torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape):
        nudge = eps if slip == "nudges_everything" else eps * unit
        below = point if slip in ("one_sided", "never_below") else point - nudge
        distances = {"one_sided": eps, "divides_by_eps": eps, "multiplies_by_eps": 2 / eps}
        slopes.append((f(point + nudge) - f(below)) * (slip != "all_zero") / distances.get(slip, 2 * eps))
        point = below if slip == "not_put_back" else point
    return torch.stack(slopes).view(x.shape)


mlp_backward = Exercise(
    reference.mlp_backward,
    barred=[NO_AUTOGRAD],
    hints=[
        "Write the four forward lines, and then undo them from the last to the first. Run the check after "
        "each gradient: it tells you how far you are right.",
        "Each line gets the gradient for its result, and gives one for each of its inputs. The two linear "
        "lines are the same rule, with other tensors. Only the loss divides by the size of the batch.",
        "The gradient for `logits` is probabilities minus one-hot targets, over the batch size. The linear "
        "rule turns it into those for `w2`, `b2` and `h`. Zero the last where `z` was not positive, to get "
        "that for `z`, and use the linear rule again.",
    ],
)

COMES_FROM = {
    "logits": "It is that of the mean cross-entropy.",
    "w2": "It comes from the gradient for `logits`, and this layer's input, `h`.",
    "b2": "It comes from the gradient for `logits` alone.",
    "h": "It comes from the gradient for `logits`, and this layer's weight.",
    "z": "It is the gradient for `h`, taken back through the ReLU.",
    "w1": "It comes from the gradient for `z`, and this layer's input, `x`.",
    "b1": "It comes from the gradient for `z` alone.",
}
WEIGHTS = ("w1", "b1", "w2", "b2")


def _by_autograd(x: Tensor, targets: Tensor, weights: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
    w1, b1, w2, b2 = (weight.detach().requires_grad_() for weight in weights)
    h = (z := F.linear(x, w1, b1)).relu()
    loss = F.cross_entropy(logits := F.linear(h, w2, b2), targets)
    gradients = torch.autograd.grad(loss, [logits, w2, b2, h, z, w1, b1])
    return loss.detach(), dict(zip(COMES_FROM, gradients, strict=True))


def _compare(
    answer: Answer, x: Tensor, targets: Tensor, weights: list[Tensor], hint: str = ""
) -> dict[str, Tensor]:
    """The answer's results as far as the first wrong one, and the true ones after it.

    So a twin that makes the same first mistake matches, whatever else the answer gets wrong.
    """
    loss, gradients = answer(x, targets, *weights)
    true_loss, truth = _by_autograd(x, targets, weights)
    seen = {"the loss": true_loss} | {f"for {name}": gradient for name, gradient in truth.items()}
    if first_difference(true_loss, loss):
        answer.suspect(
            "wrong_loss", f"The loss is wrong already, so look at the forward pass. {hint}".strip()
        )
        return seen | {"the loss": loss}
    right = ["the loss"]
    for name, expected in truth.items():
        so_far = f"Right so far: {', '.join(right)}."
        require(name in gradients, "missing_gradient", f"{so_far} The dictionary has no {name!r} yet.")
        yours, first = gradients[name], f"{so_far} The first gradient to go wrong is for `{name}`"
        require(isinstance(yours, Tensor), "wrong_type", f"{first}: it is not a tensor.")
        shapes = f"its shape is {tuple(yours.shape)}, and that of `{name}` is {tuple(expected.shape)}"
        require(yours.shape == expected.shape, f"shape_of_{name}", f"{first}: {shapes}.")
        require(yours.dtype == x.dtype, "wrong_dtype", f"{first}: it is {yours.dtype}, not {x.dtype}.")
        if first_difference(expected, yours):
            answer.suspect(f"wrong_for_{name}", f"{first}. {hint or COMES_FROM[name]}")
            return seen | {f"for {name}": yours}
        right.append(f"`{name}`")
    return seen


def _net(draw: Draw, features: int, hidden: int, classes: int, **options: Any) -> list[Tensor]:
    shapes = [(hidden, features), (hidden,), (classes, hidden), (classes,)]
    return [0.6 * draw(*shape, **options) for shape in shapes]


@mlp_backward.case("7 samples, 2 features, 5 hidden units and 3 classes")
def plain_net(answer: Answer, draw: Draw) -> object:
    return _compare(answer, draw(7, 2), torch.tensor([2, 0, 1, 1, 2, 0, 2]), _net(draw, 2, 5, 3))


@mlp_backward.case(
    "a batch without the last class",
    cause="It goes wrong with 3 features and 4 classes, in a batch that lacks the last class. Unless it "
    "is told their number, `F.one_hot` counts classes only up to the largest target.",
    control=plain_net,
    explains_crash=True,
)
def absent_class(answer: Answer, draw: Draw) -> object:
    return _compare(answer, draw(6, 3), torch.tensor([1, 0, 2, 1, 1, 0]), _net(draw, 3, 5, 4))


@mlp_backward.case(
    "a batch of one sample",
    cause="A batch of one sample goes wrong. Each gradient still has the shape of its own tensor.",
    control=absent_class,
    explains_crash=True,
)
def one_sample(answer: Answer, draw: Draw) -> object:
    return _compare(answer, draw(1, 2), torch.tensor([1]), _net(draw, 2, 5, 3), "This batch has one sample.")


@mlp_backward.case("a sample for which z is exactly 0")
def at_the_kink(answer: Answer, draw: Draw) -> object:
    x, (w1, b1, w2, b2) = draw(4, 2) * torch.tensor([[0], [1], [1], [1]]), _net(draw, 2, 5, 3)
    hint = "At exactly 0, the slope of ReLU counts as 0."
    return _compare(answer, x, torch.tensor([2, 0, 1, 1]), [w1, 0 * b1, w2, b2], hint)


@mlp_backward.case("logits in the hundreds")
def large_logits(answer: Answer, draw: Draw) -> object:
    *others, b2 = _net(draw, 2, 5, 3)
    hint = (
        "Logits this large overflow `exp`, and round a probability to 0, whose `log` is infinite. "
        "`softmax` and `F.cross_entropy` cope with them."
    )
    weights = [*others, b2 + torch.tensor([300.0, 0.0, -300.0])]
    return _compare(answer, draw(4, 2), torch.tensor([2, 0, 1, 1]), weights, hint)


@mlp_backward.case("samples whose logits are hundreds apart")
def distant_logits(answer: Answer, draw: Draw) -> object:
    x, w2 = (
        torch.tensor([[901.0, 1], [1, 901], [1, 2]]),
        torch.tensor([[1.0, -1], [0.5, -0.5], [0.25, -0.25]]),
    )
    hint = (
        "One sample's logits go up to 900, and another's are all below -200. `exp` overflows or underflows "
        "there, where `softmax` and `F.cross_entropy` cope."
    )
    return _compare(
        answer, x, torch.tensor([2, 0, 1]), [torch.eye(2), torch.zeros(2), w2, torch.zeros(3)], hint
    )


@mlp_backward.case("training on a spiral, in float64", tolerance=1e-5)
def trained(answer: Answer, draw: Draw) -> object:
    (points, labels), weights = spiral(30, turns=0.6), _net(Draw(0), 2, 24, 3, dtype=torch.float64)
    x = points.double()
    hint = "It was right in float32. This net is larger, and in float64, whose precision it must keep."
    first_step = _compare(answer, x, labels, weights, hint)
    if answer.suspicion:
        return first_step
    with answer.running():
        for _ in range(200):
            _, gradients = answer.function(x, labels, *weights)
            weights = [weight - 0.8 * gradients[name] for weight, name in zip(weights, WEIGHTS, strict=True)]
    w1, b1, w2, b2 = weights
    accuracy = (F.linear(F.linear(x, w1, b1).relu(), w2, b2).argmax(1) == labels).double().mean()
    answer.report("accuracy in the last case, after 200 steps with your gradients", f"{accuracy:.0%}")
    require(
        accuracy > 0.85, "does_not_train", "The first step is right, but 200 steps do not learn the spiral."
    )
    return _compare(
        answer, x, labels, weights, "It was right before training, but not for the trained weights."
    )


@mlp_backward.slips(
    summed_loss="The loss is wrong already: you sum over the batch, and the mean is wanted.",
    no_relu="The loss is wrong already: the forward pass has no ReLU.",
    not_divided="The first gradient to go wrong is for `logits`. The loss is a mean, so each sample's "
    "gradient is divided by the size of the batch.",
    divided_by_elements="The first gradient to go wrong is for `logits`. You divide by batch × classes, and "
    "there is one loss per sample.",
    target_minus_probability="The first gradient to go wrong is for `logits`: it has the wrong sign.",
    no_softmax="The first gradient to go wrong is for `logits`. You subtract the targets from the logits, "
    "where the probabilities belong.",
    softmax_over_batch="The first gradient to go wrong is for `logits`. Your softmax runs over the batch.",
    w2_from_z="The first gradient to go wrong is for `w2`. You use `z`, and that layer's input is `h`.",
    w2_divided_again="The first gradient to go wrong is for `w2`. You divide by the batch size again, and "
    "that factor is in the gradient for `logits` already.",
    b2_averaged="The first gradient to go wrong is for `b2`. You average over the samples, and uses add up.",
    h_masked="The first gradient to go wrong is for `h`. It is masked already; the ReLU lies between `h` "
    "and `z`.",
    no_mask="The first gradient to go wrong is for `z`: all of it gets through the ReLU. A mask of "
    "`h >= 0` does that too.",
    relu_of_gradient="The first gradient to go wrong is for `z`. You keep the gradients that are positive. "
    "ReLU lets through those whose `z` was positive.",
    scaled_by_h="The first gradient to go wrong is for `z`. You multiply by the output of ReLU, and its "
    "slope is only ever 0 or 1.",
    w1_skips_relu="The first gradient to go wrong is for `w1`. You use the gradient for `h`, which has yet "
    "to go back through the ReLU.",
    b1_averaged="The first gradient to go wrong is for `b1`. You average over the samples, and uses add up.",
)
def slipped_mlp(
    slip: str, x: Tensor, targets: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    z = x @ w1.T + b1
    h = z if slip == "no_relu" else z.relu()
    logits = h @ w2.T + b2
    loss = F.cross_entropy(logits, targets, reduction="sum" if slip == "summed_loss" else "mean")
    probabilities = {"no_softmax": logits, "softmax_over_batch": logits.softmax(0)}.get(
        slip, logits.softmax(1)
    )
    divisor = {"not_divided": 1, "divided_by_elements": logits.numel(), "target_minus_probability": -len(x)}
    for_logits = (probabilities - F.one_hot(targets, len(b2))) / divisor.get(slip, len(x))
    for_h = for_logits @ w2
    for_z = {"no_mask": for_h, "relu_of_gradient": for_h.relu(), "scaled_by_h": for_h * h}.get(
        slip, for_h * (z > 0)
    )
    return loss, {
        "logits": for_logits,
        "w2": for_logits.T @ {"w2_from_z": z, "w2_divided_again": h / len(x)}.get(slip, h),
        "b2": for_logits.mean(0) if slip == "b2_averaged" else for_logits.sum(0),
        "h": for_z if slip == "h_masked" else for_h,
        "z": for_z,
        "w1": (for_h if slip == "w1_skips_relu" else for_z).T @ x,
        "b1": for_z.mean(0) if slip == "b1_averaged" else for_z.sum(0),
    }
