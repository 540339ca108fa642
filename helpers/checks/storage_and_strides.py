import math
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from helpers.checks.how import require_view
from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.grading.probes import shares_storage
from helpers.reference import storage_and_strides as reference

Ints = tuple[int, ...]

contiguous_strides = Exercise(
    reference.contiguous_strides,
    barred=[
        Bar(
            ["stride", "sym_stride", "storage_offset", "data_ptr", "make_contiguous_strides_for"],
            "Work the strides out from the shape, without asking a tensor.",
        )
    ],
    hints=[
        "In a (2, 3, 4) tensor, how many slots is it from the start of one row to the start of the next? "
        "And from one matrix to the next?",
        "The last stride is 1. Each other stride follows from the stride and the size to its right. "
        "Try `torch.empty(2, 0, 3).stride()` to see what a size of 0 counts as.",
        "Walk the shape from right to left with a running product that starts at 1. Note the product "
        "before you multiply each size in (a 0 as 1), and put the notes back in the original order.",
    ],
)


@contiguous_strides.case("a matrix")
def matrix(answer: Answer, draw: Draw) -> None:
    answer((2, 3))
    answer((7, 4))


@contiguous_strides.case(
    "three axes or more",
    cause="Matrices come out right, but shapes with more axes do not. A stride spans all the axes to "
    "its right.",
    control=matrix,
)
def many_axes(answer: Answer, draw: Draw) -> None:
    for shape in [(2, 3, 5), (3, 7, 2, 5), (2, 5, 3, 7, 4, 6)]:
        answer(shape)


@contiguous_strides.case(
    "a vector", cause="A shape with one axis goes wrong.", control=many_axes, explains_crash=True
)
def one_axis(answer: Answer, draw: Draw) -> None:
    answer((5,))


@contiguous_strides.case(
    "sizes that repeat",
    cause="Shapes whose sizes all differ come out right, but not those in which a size repeats. A "
    "stride depends on the position of its axis in the shape.",
    control=many_axes,
)
def repeated_sizes(answer: Answer, draw: Draw) -> None:
    answer((3, 3))
    answer((2, 4, 2, 4))


@contiguous_strides.case(
    "axes of size 1",
    cause="Shapes with a size of 1 go wrong. Such an axis gets its stride by the same rule as any other.",
    control=many_axes,
    explains_crash=True,
)
def size_one(answer: Answer, draw: Draw) -> None:
    for shape in [(3, 1, 4), (1, 5), (4, 1), (1,), (1, 1, 1)]:
        answer(shape)


@contiguous_strides.case(
    "axes of size 0",
    cause="Shapes with a size of 0 go wrong. For its strides, PyTorch counts such an axis as size 1.",
    control=many_axes,
    explains_crash=True,
)
def size_zero(answer: Answer, draw: Draw) -> None:
    for shape in [(2, 0, 3), (3, 0), (0, 4), (0,), (2, 3, 0, 0, 5)]:
        answer(shape)


@contiguous_strides.case(
    "the empty shape",
    cause="The empty shape goes wrong. A single number has no axes, and so no strides.",
    control=many_axes,
    explains_crash=True,
)
def empty_shape(answer: Answer, draw: Draw) -> None:
    answer(())


@contiguous_strides.case(
    "a shape too large to allocate",
    cause="Small shapes work, but a huge one does not. It is too large to allocate, and its strides "
    "have more digits than a float holds. Python's own ints hold them exactly.",
    control=many_axes,
    explains_crash=True,
)
def huge_shape(answer: Answer, draw: Draw) -> None:
    answer((3, 1_000_003, 1_000_003, 1_000_003))


@contiguous_strides.slips(
    column_major="You make the first axis the fast one. In PyTorch it is the last axis that has stride 1.",
    reversed_order="You have the right strides in reverse order.",
    includes_own_size="Each stride includes its own axis's size. It should span only the axes to its right.",
    wrong_end="You multiply the sizes from the left end. A stride spans the axes to its right.",
    next_size_only="Each stride is only the size of the next axis. It must span all the axes to its right.",
    adds_sizes="You add sizes where they should multiply.",
    in_bytes="Your strides are four times the right ones, as if they counted bytes. They count elements.",
    zero_stride="A size of 0 makes your strides 0. For its strides, PyTorch counts such an axis as size 1.",
    clamps_product="After a size of 0 your product starts again at 1. The other axes must still count.",
    size_one_gets_zero="You give an axis of size 1 the stride 0. That is for `expand`, not for new tensors.",
    scalar_has_stride="You give the empty shape a stride. A single number has no axes, and so no strides.",
    looks_up_by_size="Axes of equal size all get the stride of the first of them, as they do when "
    "`shape.index(size)` is used to find an axis.",
    multiplies_forwards="Your running product takes the sizes from left to right, from the second one on. "
    "It has to start at the last axis, and go left.",
    sizes_shifted="Each stride spans its own axis and leaves out the last one. It should span the axes to "
    "its right.",
)
def slipped_strides(slip: str, shape: Ints) -> Ints:
    sizes = shape if slip in ("zero_stride", "clamps_product") else [max(size, 1) for size in shape]
    axes = range(len(shape))
    right = [math.prod(sizes[axis + 1 :]) for axis in axes]
    left = [math.prod(sizes[:axis]) for axis in axes]
    slipped = {
        "column_major": left,
        "reversed_order": right[::-1],
        "includes_own_size": [math.prod(sizes[axis:]) for axis in axes],
        "wrong_end": left[::-1],
        "next_size_only": [math.prod(sizes[axis + 1 : axis + 2]) for axis in axes],
        "adds_sizes": [1 + sum(sizes[axis + 1 :]) for axis in axes],
        "in_bytes": [4 * stride for stride in right],
        "clamps_product": [max(stride, 1) for stride in right],
        "size_one_gets_zero": [stride * (size != 1) for stride, size in zip(right, shape, strict=True)],
        "scalar_has_stride": right or [1],
        "looks_up_by_size": [right[shape.index(size)] for size in shape],
        "multiplies_forwards": [math.prod(sizes[1 : len(shape) - axis]) for axis in axes],
        "sizes_shifted": [math.prod(sizes[axis:-1]) for axis in axes],
    }
    return tuple(slipped.get(slip, right))


storage_index = Exercise(
    reference.storage_index,
    hints=[
        "Where is the element whose indices are all 0? How far does one step along one axis take you?",
        "Deal with one axis at a time: is its index in range, and what does a negative one stand for?",
        "Start at the offset. For each size, stride and index: raise if the index is out of range, "
        "add the size to it if it is negative, then move by index times stride.",
    ],
)


@storage_index.case("a contiguous tensor")
def contiguous(answer: Answer, draw: Draw) -> None:
    answer((4, 6), (6, 1), 0, (2, 3))
    answer((4, 6), (6, 1), 0, (1, 4))


@storage_index.case(
    "one, three and four axes",
    cause="Matrices come out right, but other numbers of axes do not.",
    control=contiguous,
    explains_crash=True,
)
def other_ranks(answer: Answer, draw: Draw) -> None:
    answer((3, 5, 7), (35, 7, 1), 0, (1, 3, 2))
    answer((9,), (1,), 0, (4,))
    answer((3, 4, 5, 6), (120, 30, 6, 1), 0, (1, 2, 3, 4))


@storage_index.case(
    "a slice that starts further in",
    cause="It works with an offset of 0, but not with another. The offset is where element (0, 0, ...) "
    "lives, so it counts once.",
    control=contiguous,
)
def with_offset(answer: Answer, draw: Draw) -> None:
    answer((4, 6), (6, 1), 12, (2, 3))
    answer((3, 5, 7), (35, 7, 1), 100, (1, 3, 2))


@storage_index.case(
    "transposed and stepped views",
    cause="Contiguous strides work, but others do not. Every stride counts as it is given, the last one too.",
    control=with_offset,
)
def any_strides(answer: Answer, draw: Draw) -> None:
    answer((6, 4), (1, 6), 0, (4, 2))
    answer((3, 5, 4), (2, 70, 9), 5, (1, 3, 2))
    answer((4, 4), (7, 2), 1, (2, 2))


@storage_index.case(
    "an expanded axis",
    cause="A stride of 0 goes wrong. It is legal: every step along that axis stays in place.",
    control=any_strides,
    explains_crash=True,
)
def stride_zero(answer: Answer, draw: Draw) -> None:
    answer((5, 3), (0, 1), 2, (3, 1))


@storage_index.case(
    "the first and the last element",
    cause="An index at the edge goes wrong. Both 0 and size - 1 are in range.",
    control=any_strides,
    explains_crash=True,
)
def edges(answer: Answer, draw: Draw) -> None:
    answer((4, 6), (6, 1), 3, (0, 0))
    answer((4, 6), (6, 1), 3, (3, 5))
    answer((1, 2), (9, 4), 3, (0, 1))


@storage_index.case(
    "negative indices",
    cause="Negative indices go wrong. Each counts from the end of its own axis: -1 stands for size - 1.",
    control=any_strides,
    explains_crash=True,
)
def negative_index(answer: Answer, draw: Draw) -> None:
    answer((4, 6), (6, 1), 0, (-1, 2))
    answer((4, 6), (6, 1), 0, (1, -2))
    answer((3, 5, 4), (2, 70, 9), 5, (-2, -4, -1))


@storage_index.case(
    "the most negative index",
    cause="An index of exactly -size goes wrong. It is in range, and names the first element.",
    control=negative_index,
    explains_crash=True,
)
def most_negative(answer: Answer, draw: Draw) -> None:
    answer((4, 6), (6, 1), 7, (-4, -6))


def _expect_index_error(answer: Answer, shape: Ints, *indices: Ints) -> None:
    for index in indices:
        outcome = answer.catching((IndexError, ValueError, AssertionError), shape, (7, 1), 2, index)
        is_other_error = isinstance(outcome, str) and outcome != "raises IndexError"
        require(not is_other_error, "wrong_exception", f"Your answer {outcome}; it should raise IndexError.")


@storage_index.case(
    "an index far too large",
    cause="Indices in range work, but one beyond the end of its axis does not always raise IndexError. "
    "It must, in whichever axis it is.",
    control=contiguous,
)
def too_large(answer: Answer, draw: Draw) -> None:
    _expect_index_error(answer, (4, 6), (9, 1), (0, 8), (5, 0))
    answer.catching((IndexError,), (4, 3, 6), (18, 6, 1), 0, (0, 5, 1))


@storage_index.case(
    "an index equal to the size",
    cause="An index far too large raises IndexError, but one equal to the size does not always. The "
    "last valid index is size - 1.",
    control=too_large,
)
def one_past_the_end(answer: Answer, draw: Draw) -> None:
    _expect_index_error(answer, (4, 6), (4, 0), (0, 6))


@storage_index.case(
    "an index too negative",
    cause="An index that is too large raises IndexError, but one below -size does not always. It must: "
    "a negative index counts from the end only once.",
    control=too_large,
)
def too_negative(answer: Answer, draw: Draw) -> None:
    _expect_index_error(answer, (4, 6), (-5, 0), (2, -7), (-8, 1), (1, -20))


@storage_index.case(
    "an axis of size 0",
    cause="An axis of size 0 goes wrong. It has no valid index at all, so every index must raise IndexError.",
    control=one_past_the_end,
    explains_crash=True,
)
def empty_axis(answer: Answer, draw: Draw) -> None:
    _expect_index_error(answer, (3, 0), (1, 0), (1, -1))


@storage_index.case(
    "out of range on an expanded axis",
    cause="An index out of range raises nothing on an axis of size 1, or on one with a stride of 0. The "
    "bounds hold for every axis.",
    control=one_past_the_end,
)
def unchecked_axis(answer: Answer, draw: Draw) -> None:
    answer.catching((IndexError,), (5, 3), (0, 1), 0, (5, 1))
    answer.catching((IndexError,), (1, 3), (3, 1), 0, (1, 1))


@storage_index.case(
    "a single number",
    cause="The empty shape goes wrong. With no axes at all, the one element lies at the offset.",
    control=with_offset,
    explains_crash=True,
)
def no_axes(answer: Answer, draw: Draw) -> None:
    answer((), (), 4, ())


@storage_index.slips(
    ignores_offset="You leave out the offset, the position of the view's first element.",
    offset_per_axis="You add the offset once for every axis. It counts only once.",
    ignores_strides="You derive the strides from the shape. A view can have any strides: use those given.",
    uses_sizes="You multiply each index by its axis's size. It is the stride that says how far a step goes.",
    reversed_strides="You pair the indices with the strides in reverse order.",
    keeps_last_term="Each axis overwrites the position instead of adding to it.",
    negative_unwrapped="A negative index walks backwards out of the view. It should count from the end.",
    negative_off_by_one="Negative indices land one step early: -1 stands for size - 1.",
    negative_as_absolute="You drop the sign of a negative index. It should count from the end.",
    wraps_product="You apply `%` to index times stride. It is the index alone that wraps round.",
    no_bounds="You never raise IndexError, so a bad index silently reads someone else's number.",
    wraps_around="An index out of range wraps round, as it does with `%`, and raises nothing. Check the "
    "range before you wrap.",
    first_term_only="Only the first axis counts in your result, as it does when a `return` is inside the "
    "loop.",
    adds_strides="You add each index to its stride. A stride is the length of one step, and the index "
    "counts the steps.",
)
def slipped_index(slip: str, shape: Ints, strides: Ints, offset: int, index: Ints) -> int:
    steps = {
        "ignores_strides": [math.prod(shape[axis + 1 :]) for axis in range(len(shape))],
        "uses_sizes": shape,
        "reversed_strides": strides[::-1],
    }.get(slip, strides)
    terms = []
    for size, step, i in zip(shape, steps, index, strict=True):
        i = i % size if slip == "wraps_around" else i
        if slip != "no_bounds" and not -size <= i < size:
            raise IndexError
        wrapped = {"negative_unwrapped": i, "negative_off_by_one": size + i - 1, "negative_as_absolute": -i}
        term = step * (i if i >= 0 else wrapped.get(slip, size + i))
        terms.append({"wraps_product": term % size, "adds_strides": step + i % size}.get(slip, term))
        if slip == "first_term_only":
            break
    offsets = {"ignores_offset": 0, "offset_per_axis": len(shape)}.get(slip, 1)
    return offsets * offset + sum(terms[-1:] if slip == "keeps_last_term" else terms)


view_or_copy = Prediction(
    reference.view_or_copy,
    hints=[
        "For each expression, write down the storage positions of the result's elements, in reading order.",
        "A view exists exactly when one stride per axis can describe those positions. Splitting an "
        "axis always works; merging two needs the positions to be evenly spaced.",
        "When strides can do it, `view` and `reshape` both give a view. When they cannot, `view` raises "
        "and `reshape` copies. `contiguous` copies only a tensor that is not contiguous already.",
    ],
)


@view_or_copy.items_measured_by
def _predict(make: Callable[[Tensor], Tensor]) -> str:
    x = torch.arange(24).reshape(4, 6)
    try:
        return "view" if shares_storage(x, make(x)) else "copy"
    except RuntimeError:
        return "error"


_predict(
    "x[1:, ::2]",
    "slice",
    lambda x: x[1:, ::2],
    "Starting later changes the offset, and a step multiplies a stride. Is anything else needed?",
)
_predict(
    "x.contiguous()",
    "already_contiguous",
    lambda x: x.contiguous(),
    "`contiguous` does the least work that it can. What is left to do for this tensor?",
)
_predict(
    "x.T.contiguous()",
    "transposed_contiguous",
    lambda x: x.T.contiguous(),
    "The result must hold 0, 6, 12, 18, 1, ... side by side in storage. Does the storage of `x`?",
)
_predict(
    "x[1:3].view(12)",
    "whole_rows",
    lambda x: x[1:3].view(12),
    "Two whole rows cover positions 6 to 17. Can an offset and one stride describe those?",
)
_predict(
    "x[:, 1:3].view(8)",
    "view_with_gaps",
    lambda x: x[:, 1:3].view(8),
    "The positions are 1, 2, 7, 8, ... Can one stride describe those, and what does `view` do if not?",
)
_predict(
    "x[:, :3].reshape(12)",
    "reshape_with_gaps",
    lambda x: x[:, :3].reshape(12),
    "The positions are 0, 1, 2, 6, ... Can one stride describe those, and what does `reshape` do if not?",
)
_predict(
    "x[:, ::3].reshape(8)",
    "even_gaps",
    lambda x: x[:, ::3].reshape(8),
    "Gaps are no obstacle as such. List the positions: is the gap between rows the same as within one?",
)
_predict(
    "x.T.reshape(3, 2, 4)",
    "split_axis",
    lambda x: x.T.reshape(3, 2, 4),
    "This splits the first axis of `x.T` in two, and merges nothing. What strides would the two have?",
)
_predict(
    "x[0].expand(5, 6).reshape(30)",
    "flatten_expanded",
    lambda x: x[0].expand(5, 6).reshape(30),
    "The positions run from 0 to 5 and then start again. Can one stride do that?",
)


def _view_of(answer: Answer, x: Tensor, *args: int) -> None:
    require_view(answer(x, *args), of=x)


def _numbers(*shape: int) -> Tensor:
    """Each value is its own position in storage. There is room to spare, so wrong strides stay inside."""
    return torch.arange(600.0)[: math.prod(shape)].view(shape)


diagonal_view = Exercise(
    reference.diagonal_view,
    barred=[Bar(["diagonal", "linalg_diagonal", "diag"], "Build the view yourself, with `as_strided`.")],
    hints=[
        "From one element of a diagonal to the next is one row down and one column across.",
        "`as_strided` needs a length, a stride and a start. Its start counts from the beginning of the "
        "storage, and the matrix may not begin there.",
        "Find the row and the column where the diagonal starts. The start in storage follows as in "
        "`storage_index`, and the length is the smaller of the rows and the columns that are left.",
    ],
)


@diagonal_view.case("a square matrix")
def square(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(3, 3))


@diagonal_view.case(
    "a wide and a tall matrix",
    cause="A square matrix works, but a wide or a tall one does not. A diagonal ends at whichever edge "
    "comes first.",
    control=square,
    explains_crash=True,
)
def oblong(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(3, 5))
    _view_of(answer, _numbers(6, 4))


@diagonal_view.case(
    "above the main diagonal",
    cause="The main diagonal works, but not those above it. For k > 0, the diagonal starts in row 0 and "
    "column k, and ends at whichever edge comes first.",
    control=oblong,
)
def above(answer: Answer, draw: Draw) -> None:
    for k in (1, 4, 6):
        _view_of(answer, _numbers(4, 7), k)
    _view_of(answer, _numbers(7, 4), 2)


@diagonal_view.case(
    "below the main diagonal",
    cause="It works for k ≥ 0, but not for k < 0. That diagonal starts in column 0, -k rows down, and "
    "ends at whichever edge comes first.",
    control=oblong,
    explains_crash=True,
)
def below(answer: Answer, draw: Draw) -> None:
    for k in (-1, -4, -6):
        _view_of(answer, _numbers(7, 4), k)
    _view_of(answer, _numbers(4, 7), -2)


@diagonal_view.case(
    "a transposed and a stepped matrix",
    cause="Contiguous matrices work, but a transposed or a stepped one does not. The start and the step "
    "both depend on the matrix's own two strides.",
    control=below,
    explains_crash=True,
)
def strided_matrix(answer: Answer, draw: Draw) -> None:
    for k in (0, 2, -1):
        _view_of(answer, _numbers(5, 4).T, k)
        _view_of(answer, _numbers(8, 15)[::2, ::3], k)


@diagonal_view.case(
    "a slice of a larger matrix",
    cause="It goes wrong for a slice that starts further into its storage. `as_strided` counts its "
    "start from the beginning of the storage.",
    control=strided_matrix,
)
def sliced_matrix(answer: Answer, draw: Draw) -> None:
    for k in (0, 1, -2):
        _view_of(answer, _numbers(6, 9)[2:, 3:], k)
    _view_of(answer, _numbers(6, 9)[1::2, 2:].T, 1)


@diagonal_view.case(
    "one row, one column, and an expanded matrix",
    cause="An axis of size 1, or one with a stride of 0, goes wrong. The same rules hold for it as for "
    "any other.",
    control=sliced_matrix,
    explains_crash=True,
)
def thin_matrix(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(1, 4), 2)
    _view_of(answer, _numbers(4, 1), -3)
    _view_of(answer, _numbers(5).expand(3, 5), 1)


@diagonal_view.slips(
    assumes_contiguous="You derive the strides from the shape. The matrix may be a view: "
    "ask for its strides.",
    ignores_offset="The start that you give `as_strided` counts from the beginning of the storage, so it "
    "must include the matrix's own `storage_offset()`.",
    flipped_k="You have the sign of k the wrong way round: positive is above the main diagonal.",
    length_from_rows="The length comes from the rows alone. A diagonal ends at whichever edge comes first.",
    length_ignores_shape="You take |k| off the shorter side. Along the longer side there is room to spare.",
    ignores_k="You return the main diagonal, whatever `k` is.",
    start_ignores_k="Your view has the right length, but starts at element (0, 0) whatever `k` is.",
    steps_down_only="Your view runs straight down a column. Each step also goes one column across.",
)
def slipped_diagonal(slip: str, matrix: Tensor, k: int = 0) -> Tensor:
    rows, columns = matrix.shape
    k = 0 if slip == "ignores_k" else k
    down, across = (columns, 1) if slip == "assumes_contiguous" else matrix.stride()
    row, column = (max(k, 0), max(-k, 0)) if slip == "flipped_k" else (max(-k, 0), max(k, 0))
    lengths = {"length_from_rows": rows - row, "length_ignores_shape": min(rows, columns) - abs(k)}
    start = (slip != "start_ignores_k") * (row * down + column * across)
    start += (slip != "ignores_offset") * int(matrix.storage_offset())
    across = 0 if slip == "steps_down_only" else across
    return matrix.as_strided((lengths.get(slip, min(rows - row, columns - column)),), (down + across,), start)


sliding_windows = Exercise(
    reference.sliding_windows,
    barred=[Bar(["unfold"], "Build the view yourself, with `as_strided`.")],
    hints=[
        "The last axis turns into two: which window, and where in it. "
        "How far in storage is a step along each?",
        "The last window must start no later than `length - size`. How many starts, `step` apart, is that?",
        "Keep the sizes and strides of all the leading axes. Append the number of windows and `size` to "
        "the sizes, and two multiples of the last axis's own stride to the strides.",
    ],
)


@sliding_windows.case("windows one apart")
def neighbours(answer: Answer, draw: Draw) -> None:
    with answer.running(), suppress(Exception):  # Any other error is reported by the calls below.
        try:
            answer.function(_numbers(6), 3)
        except ValueError as error:
            answer.function(_numbers(2, 6), 3)
            message = (
                "Your answer runs for a matrix, but raises an error for a vector. `x` has one or more "
                "axes, so there may be no batch axis, or several."
            )
            require(False, "needs_batch_axis", message, f"ValueError: {error}")
    _view_of(answer, _numbers(6), 3)
    _view_of(answer, _numbers(4), 4)
    _view_of(answer, _numbers(5), 1)


@sliding_windows.case(
    "windows further apart",
    cause="Windows one apart work, but a step above 1 does not. `step` is the distance from the start "
    "of one window to the start of the next.",
    control=neighbours,
)
def stepped(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(7), 3, 2)
    _view_of(answer, _numbers(12), 2, 5)


@sliding_windows.case(
    "elements left over at the end",
    cause="It works when the last window ends at the last element, but not when elements are left over. "
    "A window that would run past the end is left out.",
    control=stepped,
    explains_crash=True,
)
def leftovers(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(10), 3, 2)
    _view_of(answer, _numbers(12), 4, 3)
    _view_of(answer, _numbers(5), 3, 7)


@sliding_windows.case(
    "leading axes",
    cause="A vector works, but a batch does not. Leading axes keep their sizes and their strides.",
    control=leftovers,
    explains_crash=True,
)
def batched(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(2, 9), 3, 2)
    _view_of(answer, _numbers(2, 3, 8), 4, 1)


@sliding_windows.case(
    "an input that is a strided view",
    cause="Contiguous inputs work, but a stepped or a transposed one does not. Every stride of the "
    "result comes from a stride of the input.",
    control=batched,
    explains_crash=True,
)
def strided_input(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(21)[::3], 3, 2)
    _view_of(answer, _numbers(9, 2).T, 4, 2)


@sliding_windows.case(
    "an input that starts further in",
    cause="It goes wrong for a slice that starts further into its storage. The first window starts at "
    "the input's own offset.",
    control=strided_input,
)
def sliced_input(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(4, 11)[1:, 2:], 3, 2)


@sliding_windows.case(
    "leading axes that cannot be merged",
    cause="It goes wrong when several leading axes are not contiguous. Each keeps its own size and its "
    "own stride.",
    control=sliced_input,
    explains_crash=True,
)
def tangled_batch(answer: Answer, draw: Draw) -> None:
    _view_of(answer, _numbers(3, 4, 5).transpose(0, 1), 2, 2)
    _view_of(answer, _numbers(3, 4, 5)[:, :3], 3, 1)
    _view_of(answer, _numbers(5).expand(2, 3, 5), 2, 2)


@sliding_windows.mistake("You assume exactly one batch axis. There may be none, or several.")
def one_batch_axis(x: Tensor, size: int, step: int = 1) -> Tensor:
    shape = (len(x), (x.shape[-1] - size) // step + 1, size)
    return x.as_strided(shape, (x.stride(0), step * x.stride(-1), x.stride(-1)))


@sliding_windows.slips(
    one_window_short="You are one window short. The window at position 0 counts too.",
    partial_window="You round the number of windows up, so the last one runs past the end of the axis.",
    late_rounding="The count of windows is off. Count the steps that fit after the first window, "
    "then add it.",
    swapped_strides="The two new strides are swapped: `step` belongs between windows, not within one.",
    assumes_stride_one="You assume that neighbours are adjacent in storage. Use the last axis's own stride.",
    ignores_step="Your windows are one apart, whatever `step` is.",
    count_ignores_step="You return as many windows as a step of 1 would give. With a larger step, fewer fit.",
)
def slipped_windows(slip: str, x: Tensor, size: int, step: int = 1) -> Tensor:
    step = 1 if slip == "ignores_step" else step
    room, stride = x.shape[-1] - size, 1 if slip == "assumes_stride_one" else x.stride(-1)
    counts = {
        "one_window_short": room // step,
        "partial_window": math.ceil(room / step) + 1,
        "late_rounding": (room + 1) // step,
        "count_ignores_step": room + 1,
    }
    strides = (stride, step * stride) if slip == "swapped_strides" else (step * stride, stride)
    return x.as_strided(
        (*x.shape[:-1], counts.get(slip, room // step + 1), size), (*x.stride()[:-1], *strides)
    )
