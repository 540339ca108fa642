import re
from collections.abc import Callable
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from helpers.checks.how import require_no_loop
from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.grading.probes import Operators
from helpers.reference import indexing_and_broadcasting as reference

Ints = tuple[int, ...]

SHAPE_FUNCTIONS = ["broadcast_shapes", "_broadcast_shapes", "_infer_size", "infer_size", "broadcast"]
broadcast_shape = Exercise(
    reference.broadcast_shape,
    barred=[
        Bar(
            [*SHAPE_FUNCTIONS, "broadcast_tensors"],
            "Work the shape out from the sizes, in plain Python.",
            arrays=True,
        )
    ],
    hints=[
        "Write (5, 1, 3) above (4, 1), as you would two numbers that you want to add. Which sizes meet?",
        "Each pair of sizes is settled alone. Of (3, 3), (1, 3), (2, 3), (1, 0) and (0, 3), which pairs "
        "broadcast, and to what? The larger size is not always the answer.",
        "Put 1s in front of the shorter shape. For each pair: if one size is 1, take the other; if they are "
        "equal, take either; and otherwise raise.",
    ],
)


def _broadcast(answer: Answer, a: Ints, b: Ints) -> None:
    """A ValueError is the answer's verdict on the shapes, and no crash."""
    result = answer.catching((ValueError,), a, b)
    require(result is not None, "no_return", "Your function returns None. Is a `return` missing?")
    require(isinstance(result, tuple | str), "wrong_type", f"Return a tuple, not a {type(result).__name__}.")


def _both_ways(answer: Answer, *pairs: tuple[Ints, Ints]) -> None:
    for a, b in pairs:
        _broadcast(answer, a, b)
        _broadcast(answer, b, a)


def _expect_value_error(answer: Answer, *pairs: tuple[Ints, Ints]) -> None:
    for a, b in [*pairs, *(pair[::-1] for pair in pairs)]:
        outcome = answer.catching((ValueError, RuntimeError, AssertionError), a, b)
        is_other_error = isinstance(outcome, str) and outcome.startswith("raises") and "Value" not in outcome
        require(not is_other_error, "wrong_exception", f"Your answer {outcome}; it should raise ValueError.")


@broadcast_shape.case("equal shapes")
def equal_shapes(answer: Answer, draw: Draw) -> None:
    answer((2, 3), (2, 3))
    answer((4, 7, 5), (4, 7, 5))


@broadcast_shape.case(
    "a size of 1 in the second shape",
    cause="A size of 1 in `b` goes wrong. It stretches to the size that `a` has there.",
    control=equal_shapes,
    explains_crash=True,
)
def one_in_b(answer: Answer, draw: Draw) -> None:
    _broadcast(answer, (2, 3), (2, 1))
    _broadcast(answer, (4, 7, 5), (1, 7, 1))


@broadcast_shape.case(
    "a size of 1 in the first shape",
    cause="It works with a size of 1 in `b`, but not with one in `a`. The rule treats both alike.",
    control=one_in_b,
    explains_crash=True,
)
def one_in_a(answer: Answer, draw: Draw) -> None:
    _broadcast(answer, (2, 1), (2, 3))
    _broadcast(answer, (1, 7, 1), (4, 7, 5))


@broadcast_shape.case(
    "both shapes stretch",
    cause="It works when only one shape has sizes of 1, but not when both have. Each axis is settled "
    "alone: `a` may stretch along one and `b` along another, or neither.",
    control=one_in_a,
    explains_crash=True,
)
def both_stretch(answer: Answer, draw: Draw) -> None:
    _both_ways(answer, ((3, 1), (1, 4)), ((1, 5, 1, 2), (1, 1, 6, 2)))


@broadcast_shape.case(
    "a shorter second shape",
    cause="It goes wrong when `b` has fewer axes. The shapes line up at their right ends, and `b` counts "
    "as having 1s in front.",
    control=both_stretch,
    explains_crash=True,
)
def shorter_b(answer: Answer, draw: Draw) -> None:
    _broadcast(answer, (3, 1), (3,))
    _broadcast(answer, (2, 3), (3,))
    _broadcast(answer, (6, 2, 5, 1), (1, 4))


@broadcast_shape.case(
    "a shorter first shape",
    cause="`b` may have fewer axes, but it goes wrong when `a` has. The rule treats both alike.",
    control=shorter_b,
    explains_crash=True,
)
def shorter_a(answer: Answer, draw: Draw) -> None:
    _broadcast(answer, (3,), (2, 3))
    _broadcast(answer, (1, 4), (6, 2, 5, 1))
    _broadcast(answer, (3,), (1, 1, 3))


@broadcast_shape.case(
    "the empty shape",
    cause="The empty shape goes wrong. A single number has no axes, and broadcasts with everything.",
    control=shorter_a,
    explains_crash=True,
)
def empty_shape(answer: Answer, draw: Draw) -> None:
    _both_ways(answer, ((), (2, 3)), ((), (1,)), ((), ()))


@broadcast_shape.case(
    "sizes that clash",
    cause="Shapes that broadcast come out right, but those that clash do not always raise ValueError. "
    "Two sizes clash if they differ and neither is 1, in whichever axis they are.",
    control=shorter_a,
)
def clash(answer: Answer, draw: Draw) -> None:
    _expect_value_error(answer, ((3,), (5,)), ((2, 3), (5, 3)), ((2, 3, 4), (2, 5, 4)), ((2, 3), (2,)))


@broadcast_shape.case(
    "one size is a multiple of the other",
    cause="Other clashes raise ValueError, but not one in which a size divides the other. Only a size "
    "of 1 stretches.",
    control=clash,
)
def multiple(answer: Answer, draw: Draw) -> None:
    _expect_value_error(answer, ((2,), (4,)), ((6, 5), (3, 5)))


@broadcast_shape.case(
    "a size of 0 with 0 or 1",
    cause="A size of 0 goes wrong. It is a size like any other: it matches 0, and a 1 stretches to it.",
    control=shorter_a,
    explains_crash=True,
)
def size_zero(answer: Answer, draw: Draw) -> None:
    _both_ways(answer, ((0, 3), (0, 3)), ((2, 0), (2, 1)), ((0, 3), (3,)), ((0,), ()))


@broadcast_shape.case(
    "a size of 0 with a larger one",
    cause="A size of 0 against a larger one does not always raise ValueError. It must: 0 does not "
    "stretch, and matches only 0 and 1.",
    control=clash,
)
def zero_clashes(answer: Answer, draw: Draw) -> None:
    _expect_value_error(answer, ((0,), (3,)), ((2, 3), (0, 3)))


@broadcast_shape.case(
    "a shape too large to allocate",
    cause="Small shapes work, but a huge one does not. It is too large for an array. Python's own ints "
    "hold its sizes exactly, and `==` compares them where `is` does not.",
    control=shorter_a,
    explains_crash=True,
)
def huge_shape(answer: Answer, draw: Draw) -> None:
    side = 10**9
    _broadcast(answer, (side + 1, 1, side + 3), (side + 2, side + 3))


@broadcast_shape.slips(
    aligns_left="You line the shapes up at their left ends. Broadcasting starts from the last axis.",
    drops_leading="The axes that only the longer shape has are lost. `zip` stops at the end of the shorter.",
    reversed_result="You have the right sizes in reverse order.",
    leading_reversed="The axes that only the longer shape has come out in reverse order.",
    pads_with_zero="A missing axis counts as size 0 in your answer. It should count as size 1.",
    takes_larger="You take the larger size of each pair. But a 1 stretches to 0 as well, and that gives 0.",
    takes_smaller="You take the smaller size of each pair. It is the 1 that gives way.",
    multiplies="You multiply the two sizes. That is right when one is 1, but not when they are equal.",
    only_b_stretches="Only `b` can stretch in your answer. A size of 1 in `a` stretches too.",
    only_a_stretches="Only `a` can stretch in your answer. A size of 1 in `b` stretches too.",
    equal_ranks_only="Shapes of different lengths raise ValueError. The shorter counts as having 1s in "
    "front.",
    never_raises="Sizes that clash are accepted. They must raise ValueError.",
    returns_none="You return None for shapes that do not broadcast. Raise ValueError.",
    zero_stretches="You let a size of 0 stretch as a 1 does. It matches only 0 and 1.",
)
def slipped_shape(slip: str, a: Ints, b: Ints) -> Ints | None:
    if slip == "equal_ranks_only" and len(a) != len(b):
        raise ValueError
    order = 1 if slip == "aligns_left" else -1
    pairs = list(zip_longest(a[::order], b[::order], fillvalue=int(slip != "pads_with_zero")))
    shared = min(len(a), len(b))
    sizes = []
    for left, right in pairs[: shared if slip == "drops_leading" else None]:
        giving_way = {"only_b_stretches": [right], "only_a_stretches": [left]}.get(slip, [left, right])
        fits = left == right or 1 in giving_way or (slip == "zero_stretches" and 0 in giving_way)
        if not fits and slip == "returns_none":
            return None
        if not fits and slip != "never_raises":
            raise ValueError
        wrong = {
            "takes_larger": max(left, right),
            "takes_smaller": min(left, right),
            "multiplies": left * right,
        }
        sizes.append(wrong.get(slip, left * right if 1 in (left, right) else max(left, right)))
    if slip == "leading_reversed":
        sizes[shared:] = sizes[shared:][::-1]
    return tuple(sizes if slip == "reversed_result" else sizes[::order])


indexed_shapes = Prediction(
    reference.indexed_shapes,
    hints=[
        "Go through the index from left to right, and note which axes of `x` each part uses up.",
        "Neighbouring index tensors broadcast, and their common shape replaces the axes that they index. "
        "A mask replaces the axes that it covers by a single one.",
        "Axes that the index does not mention stay as they are. For the subtraction, find the two shapes "
        "first, and write one under the other. For `gather`, only one of its arguments sets the shape.",
    ],
)


@indexed_shapes.items_measured_by
def _predict(compute: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Ints:
    return tuple(compute(torch.zeros(4, 5, 6), torch.tensor([3, 0]), torch.tensor([1, 1, 2])).shape)


_predict(
    "x[:, j]",
    "one_index_tensor",
    lambda x, i, j: x[:, j],
    "`j` indexes the middle axis alone. Each of its entries picks a slice, whether it repeats or not.",
)
_predict(
    "x[i, i]",
    "indices_pair_up",
    lambda x, i, j: x[i, i],
    "Two index tensors are read in step, as pairs of coordinates. How many pairs, and what does each pick?",
)
_predict(
    "x[i[:, None], j]",
    "indices_broadcast",
    lambda x, i, j: x[i[:, None], j],
    "Broadcast the two index tensors first. Their common shape replaces the two axes that they index.",
)
_predict(
    "x[..., None, 0]",
    "new_axis",
    lambda x, i, j: x[..., None, 0],
    "`None` uses up no axis of `x`, so which one does the 0 index? And what is left for `...`?",
)
_predict(
    "x[torch.arange(4) != 2]",
    "mask_on_one_axis",
    lambda x, i, j: x[torch.arange(4) != 2],
    "This mask covers the first axis only. How many of its entries are True?",
)
_predict(
    "x[torch.ones(4, 5) > 0]",
    "mask_on_two_axes",
    lambda x, i, j: x[torch.ones(4, 5) > 0],
    "A mask turns all the axes that it covers into one, even when every entry is True.",
)
_predict(
    "x.sum(dim=1) - x[:, :1, :1]",
    "lost_axis_broadcasts",
    lambda x, i, j: x.sum(dim=1) - x[:, :1, :1],
    "The sum drops an axis, and a slice never does. Line the two shapes up from the right: do the 4s meet?",
)
_predict(
    "x[0].gather(1, j[:, None])",
    "gather_shape",
    lambda x, i, j: x[0].gather(1, j[:, None]),
    "`gather` does not broadcast. It fetches one element for each entry of its index.",
)


Gradebook = Exercise(
    reference.Gradebook,
    hints=[
        "Try each method on 3 students and 5 tests, and print the shape of every value along the way. Two "
        "methods will now raise an error. The other three end in a number that hides what went before.",
        "A vector always lines up with the last axis, which is that of the tests. A column against a vector "
        "makes a table, and that holds for index tensors too.",
        "In `above_own_mean` and `disqualify`, make the vector a column. In `forecast_error` and "
        "`mean_of_chosen`, give both sides the same shape. In `mean_mark`, count the marks that you add up.",
    ],
)


@Gradebook.starter
class BrokenGradebook:
    def __init__(self, marks: Tensor) -> None:
        self.marks = marks

    def above_own_mean(self) -> Tensor:
        return self.marks - self.marks.mean(dim=1)

    def forecast_error(self, forecast: Tensor) -> Tensor:
        return (forecast - self.marks.sum(dim=1)).abs().mean()

    def disqualify(self, cheated: Tensor) -> Tensor:
        return torch.where(cheated, 0, self.marks)

    def mean_mark(self, counts: Tensor) -> Tensor:
        return (self.marks * counts).sum() / counts.sum()

    def mean_of_chosen(self, choice: Tensor) -> Tensor:
        students = torch.arange(len(self.marks))
        return self.marks[students[:, None], choice].mean()


BUGS = {
    "above_own_mean": (
        "means_meet_columns",
        "In `above_own_mean`, student j's mean is taken off column j. Which axis does a vector line up with?",
    ),
    "forecast_error": (
        "column_minus_vector",
        "In `forecast_error`, every forecast is compared with every student's total. What is the shape of "
        "the difference?",
    ),
    "disqualify": (
        "mask_meets_columns",
        "`disqualify` wipes out tests instead of students: the mask lines up with the last axis.",
    ),
    "mean_mark": (
        "mask_counted_once",
        "`mean_mark` adds up the marks of all the students, but divides by the number of tests alone. The "
        "mask is stretched in the product, and not in its own sum.",
    ),
    "mean_of_chosen": (
        "indices_make_a_table",
        "`mean_of_chosen` gives every student every choice: the two index tensors broadcast to a table.",
    ),
}


NEAR_MISSES: list[tuple[str, str, Callable[..., Tensor], str]] = [
    (
        "above_own_mean",
        "mean_of_each_test",
        lambda marks: marks - marks.mean(dim=0),
        "`above_own_mean` takes off the mean of each test. `dim` names the axis that disappears.",
    ),
    (
        "disqualify",
        "keeps_the_cheats",
        lambda marks, cheated: marks * cheated[:, None],
        "`disqualify` keeps the marks of those who cheated, and wipes out the others.",
    ),
    (
        "mean_mark",
        "zeros_left_out",
        lambda marks, counts: (marks * counts).sum() / (marks * counts).count_nonzero(),
        "`mean_mark` leaves out a mark of 0. That is a mark like any other.",
    ),
    (
        "mean_mark",
        "divides_by_all_marks",
        lambda marks, counts: (marks * counts).mean(),
        "`mean_mark` treats the tests that do not count as marks of 0. They must not be in the divisor.",
    ),
    (
        "mean_mark",
        "mask_picks_students",
        lambda marks, counts: marks[counts].mean(),
        "In `mean_mark`, `counts` selects students instead of tests. An index starts at the first axis.",
    ),
    (
        "mean_of_chosen",
        "only_first_student",
        lambda marks, choice: marks[0, choice].mean(),
        "`mean_of_chosen` takes every mark from the first student. Row i of an index reads from row i.",
    ),
]
MARKS = [[1, 6, 2, 7], [9, 4, 0, 3], [5, 12, 8, 19], [14, 10, 17, 15]]


def _arguments_of(method: str, marks: Tensor) -> list[Tensor]:
    students, tests = marks.shape
    return {
        "above_own_mean": [],
        "forecast_error": [(marks.sum(dim=1) + torch.arange(students) ** 2 - 2)[:, None]],
        "disqualify": [torch.arange(students) % 3 == 0],
        "mean_mark": [torch.arange(tests) % 3 != 1],
        "mean_of_chosen": [(torch.arange(students) ** 2 + 1) % tests],
    }[method]


def _call_method(answer: Answer, method: str, marks: Tensor) -> dict[str, Tensor]:
    """The result, under a label that shows all that it takes to work the case by hand."""
    arguments = _arguments_of(method, marks)
    label = f"{method}({', '.join(str(a.tolist()) for a in arguments)}) for the marks {marks.long().tolist()}"
    originals = [tensor.clone() for tensor in (marks, *arguments)]
    book = answer(marks)
    own = getattr(book, "marks", None)
    own_before = own.clone() if isinstance(own, Tensor) else None
    result = answer.run(lambda: getattr(book, method)(*arguments))
    require(result is not None, "no_return", f"`{method}` returns None. Is a `return` missing?")
    require(isinstance(result, Tensor), "wrong_type", f"`{method}` should return a tensor.")
    is_intact = all(map(torch.equal, originals, (marks, *arguments)))
    require(is_intact, "changed_input", f"`{method}` changes the marks, or its argument, in place.")
    is_kept = own_before is None or torch.equal(own_before, book.marks)
    require(is_kept, "changed_input", f"`{method}` changes `self.marks`, which the next call still needs.")
    shape = tuple(marks.shape) if method in ("above_own_mean", "disqualify") else ()
    message = f"`{method}` gives the shape {tuple(result.shape)}, not {shape}."
    require(result.shape == shape, "wrong_shape", message, label)
    return {label: result}


def _suspect_known_results(answer: Answer, method: str, marks: Tensor, result: Tensor) -> None:
    arguments = _arguments_of(method, marks)
    known = [(getattr(BrokenGradebook(marks), method)(*arguments), *BUGS[method])]
    known += [(slip(marks, *arguments), id, text) for name, id, slip, text in NEAR_MISSES if name == method]
    for wrong_result, mistake, message in known:
        if torch.allclose(result.float(), wrong_result, atol=1e-4):
            answer.suspect(mistake, message)


def _add_gradebook_cases(method: str) -> None:
    def square(answer: Answer, draw: Draw) -> dict[str, Tensor]:
        marks = torch.tensor(MARKS, dtype=torch.float32)
        observed = _call_method(answer, method, marks)
        _suspect_known_results(answer, method, marks, *observed.values())
        return observed

    def other_sizes(answer: Answer, draw: Draw) -> dict[str, Tensor]:
        observed: dict[str, Tensor] = {}
        for shape in [(3, 5), (7, 2), (1, 3), (3, 1), (1, 1)]:
            observed |= _call_method(answer, method, draw.integers(20, *shape).float())
        return observed

    Gradebook.case(f"the method {method}, with 4 students and 4 tests")(square)
    Gradebook.case(
        f"the method {method}, with other sizes",
        cause=f"`{method}` is right for 4 students and 4 tests, but not for all other numbers of them.",
        control=square,
        explains_crash=True,
    )(other_sizes)


for _method in BUGS:
    _add_gradebook_cases(_method)


group_means = Exercise(
    reference.group_means,
    hints=[
        "A mean is a total over a count. Find each for all the groups at once.",
        "Many rows go to the same place, so you need a way of writing that adds up repeats. Or compare "
        "`groups` with every group number, and see what a matrix product with that table does.",
        "`index_add` puts the rows into a (count, features) tensor of zeros, and `bincount` "
        "counts each group. "
        "Raise counts of 0 to 1, and give the counts the shape that lines up with rows.",
    ],
)


@group_means.case("one row in each group")
def singletons(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 2), torch.tensor([2, 0, 1]), 3)


@group_means.case(
    "groups of equal size",
    cause="Groups of one row work, but groups of two do not. Every row of a group counts in its total, "
    "and the total is divided by the number of those rows.",
    control=singletons,
)
def equal_groups(answer: Answer, draw: Draw) -> None:
    answer(draw(6, 2), torch.tensor([1, 0, 2, 2, 0, 1]), 3)


@group_means.case(
    "groups of different sizes",
    cause="Groups of equal size work, but others do not. Each group's total is divided by its own count.",
    control=equal_groups,
)
def uneven_groups(answer: Answer, draw: Draw) -> None:
    answer(draw(7, 3), torch.tensor([1, 0, 2, 2, 2, 1, 2]), 3)
    answer(draw(7, 5), torch.tensor([1, 0, 1, 1, 0, 1, 1]), 2)


@group_means.case(
    "values of 0",
    cause="It goes wrong when some of the values are 0. A 0 counts in the mean like any other value.",
    control=uneven_groups,
)
def zero_values(answer: Answer, draw: Draw) -> None:
    answer(draw(7, 5).relu(), torch.tensor([1, 0, 1, 1, 0, 1, 1]), 2)


@group_means.case(
    "an empty group",
    cause="A group with no rows goes wrong. Its mean should be zeros.",
    control=uneven_groups,
    explains_crash=True,
)
def empty_group(answer: Answer, draw: Draw) -> None:
    answer(draw(5, 2), torch.tensor([3, 0, 3, 2, 3]), 4)


@group_means.case(
    "empty groups at the end",
    cause="It goes wrong when the last groups are empty. There are `count` groups, whatever `groups` holds.",
    control=empty_group,
    explains_crash=True,
)
def last_groups_empty(answer: Answer, draw: Draw) -> None:
    answer(draw(5, 3), torch.tensor([1, 0, 1, 1, 0]), 4)


@group_means.case(
    "one feature, one group, and one row",
    cause="A size of 1 goes wrong. The result still has the shape (count, features).",
    control=last_groups_empty,
    explains_crash=True,
)
def sizes_of_one(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 1), torch.tensor([1, 0, 1, 1]), 2)
    answer(draw(3, 2), torch.tensor([0, 0, 0]), 1)
    answer(draw(1, 3), torch.tensor([1]), 2)


@group_means.case(
    "float64 values",
    cause="`float32` values work, but `float64` ones do not. The result has the dtype of the values, "
    "and `torch.zeros` makes `float32` unless it is given a `dtype`.",
    control=last_groups_empty,
    explains_crash=True,
    tolerance=1e-5,
)
def double_values(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 3, dtype=torch.float64), torch.tensor([1, 0, 1, 1]), 2)


@group_means.case(
    "every digit of float64",
    cause="Your means are right to about five digits, but not to all those of `float64`. A step in "
    "`float32` loses the others, and so does a small constant added to a divisor.",
    control=double_values,
    tolerance=1e-13,
)
def full_precision(answer: Answer, draw: Draw) -> None:
    answer(draw(4, 3, dtype=torch.float64), torch.tensor([1, 0, 1, 1]), 2)


@group_means.case("no loop")
def groups_at_once(answer: Answer, draw: Draw) -> None:
    small, large = (draw(4, 2), torch.arange(4) % 3, 3), (draw(70, 25), torch.arange(70) % 30, 30)
    require_no_loop(answer, small, large)


@group_means.slips(
    repeats_overwrite="Only one row of each group reaches its total. `totals[groups] += values` and "
    "`scatter` both write a repeated index once, and do not add up.",
    not_divided="You return each group's total. Either you do not divide, or every count is 1, "
    "as it is after "
    "`counts[groups] += 1`.",
    all_zeros="Your result is all zeros, so no row reaches its total. Without a final `_`, `index_add` and "
    "`scatter_add` return a new tensor, and leave the old one as it was.",
    first_column_only="Only the first feature is filled in. The index of `scatter_add` does not "
    "broadcast, so it "
    "needs the shape of the values.",
    divides_by_all_rows="You divide by the number of all the rows. Each group has its own count.",
    counts_one_too_many="Each total is divided by one more than its count. That happens if counts start at "
    "1, or if the zeros that a total starts from count as a member.",
    counts_meet_columns="The counts line up with the features. They belong to the rows of the result.",
    empty_is_nan="An empty group gives NaN, as 0/0 does. It should give zeros.",
)
def slipped_means(slip: str, values: Tensor, groups: Tensor, count: int) -> Tensor:
    totals = values.new_zeros(count, values.shape[1])
    totals.index_put_((groups,), values, accumulate=slip != "repeats_overwrite")
    totals[:, {"all_zeros": 0, "first_column_only": 1}.get(slip, totals.shape[1]) :] = 0
    sizes = torch.bincount(groups, minlength=count)[:, None]
    divisors: dict[str, Any] = {
        "not_divided": 1,
        "divides_by_all_rows": len(values),
        "counts_one_too_many": sizes + 1,
        "counts_meet_columns": sizes[:, 0].clamp(min=1),
        "empty_is_nan": sizes,
    }
    return totals / divisors.get(slip, sizes.clamp(min=1))


reverse_padded = Exercise(
    reference.reverse_padded,
    hints=[
        "Do not move the tokens. For each place in the result, ask which column of that row it comes from.",
        "For a row of 5 with length 3, the columns are 2, 1, 0, 3, 4. Find a formula for the first three, "
        "from the length and the position. A row of positions against a column of lengths does all rows.",
        "Build a table of source columns, with `torch.where` to choose between your formula and the position "
        "itself. Then fetch from `tokens` with that table, along axis 1.",
    ],
)


def _tokens(rows: int, columns: int) -> Tensor:
    return 11 + torch.arange(rows * columns).view(rows, columns)


@reverse_padded.case("one sentence and its padding")
def one_sentence(answer: Answer, draw: Draw) -> None:
    arguments = torch.tensor([[5, 6, 7, 0, 0]]), torch.tensor([3])
    with answer.running(), suppress(Exception):  # Any other error is reported by the second call.
        try:
            answer.function(*(argument.clone() for argument in arguments))
        except RuntimeError as error:
            message = (
                "One of your indices is below 0, which `gather` and `scatter` refuse. Every entry "
                "must be a real column, also in the padding, and also if a later `where` would "
                "throw its token away."
            )
            require(
                not re.match(r"index -\d+ is out of bounds", str(error)),
                "negative_column",
                message,
                str(error),
            )
    answer(*arguments)


@reverse_padded.case(
    "rows of different lengths",
    cause="One row works, but several do not. Each length belongs to a row, and in broadcasting a "
    "vector lines up with the columns.",
    control=one_sentence,
    explains_crash=True,
)
def several_sentences(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[5, 6, 7, 0], [8, 9, 0, 0]]), torch.tensor([3, 2]))
    answer(torch.tensor([[5, 6, 0], [7, 8, 9], [4, 0, 0]]), torch.tensor([2, 3, 1]))


@reverse_padded.case(
    "padding that is not 0",
    cause="Padding of 0 works, but other padding does not. The entries after a row's length must stay "
    "as they are, whatever they hold.",
    control=several_sentences,
)
def any_padding(answer: Answer, draw: Draw) -> None:
    answer(_tokens(3, 7), torch.tensor([4, 2, 5]))


@reverse_padded.case(
    "a 0 inside a sentence",
    cause="A token of 0 inside a sentence goes wrong. Only `lengths` says where a sentence ends.",
    control=any_padding,
)
def zero_token(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[5, 0, 7, 8, 0]]), torch.tensor([4]))


@reverse_padded.case(
    "negative and very large tokens",
    cause="Small positive tokens work, but negative or very large ones do not. A token can be any "
    "integer, and a float cannot hold them all.",
    control=any_padding,
    explains_crash=True,
)
def any_tokens(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[-1, 7, -100, -1, 4], [2**62 + 1, 5, -3, 9, -1]]), torch.tensor([3, 4]))


@reverse_padded.case(
    "an empty row and a full one",
    cause="A length of 0, or of the whole row, goes wrong.",
    control=any_padding,
    explains_crash=True,
)
def extreme_lengths(answer: Answer, draw: Draw) -> None:
    answer(_tokens(3, 4), torch.tensor([0, 4, 1]))


@reverse_padded.case("no loop")
def rows_at_once(answer: Answer, draw: Draw) -> None:
    require_no_loop(answer, (_tokens(2, 3), torch.tensor([2, 3])), (_tokens(30, 41), torch.arange(30) + 9))


@reverse_padded.slips(
    flips_whole_row="You reverse the whole row, which brings the padding to the front.",
    starts_at_length="Each reversed sentence is one place off. Its last token is at length - 1.",
    padding_repeats="The padding is filled with the row's first token. It should stay as it is.",
    padding_reversed="The padding is reversed too. It should stay as it is.",
    padding_zeroed="You fill the padding with 0. It should stay as it is, whatever it holds.",
    unchanged="Your result equals the input: nothing is reversed.",
)
def slipped_reversal(slip: str, tokens: Tensor, lengths: Tensor) -> Tensor:
    positions, ends = torch.arange(tokens.shape[1]), lengths[:, None]
    mirrored = ends - positions - int(slip != "starts_at_length")
    sources = {
        "flips_whole_row": positions.flip(0).expand_as(tokens),
        "unchanged": positions.expand_as(tokens),
        "padding_repeats": mirrored.clamp(min=0),
        "padding_reversed": mirrored % tokens.shape[1],
    }.get(slip, torch.where(positions < ends, mirrored, positions))
    result = tokens.gather(1, sources)
    return result * (positions < ends) if slip == "padding_zeroed" else result


pairwise_distances = Exercise(
    reference.pairwise_distances,
    barred=[
        Bar(["cdist", "_cdist_forward", "_euclidean_dist", "pdist"], "Build the table yourself."),
        Bar(["numpy", "__array__"], "Stay in PyTorch, where the check can see the size of each tensor."),
    ],
    hints=[
        "First get it right with broadcasting, and ignore the memory. Then multiply out (a - b)², and see "
        "which term needs both points.",
        "The squared distance is |a|² + |b|² - 2 a·b. One matrix product gives all the dot products, with "
        "no (n, m, d) tensor in between.",
        "Add a column of squared lengths to a row of squared lengths, and take off twice the product. "
        "Rounding can leave a result just below 0, so deal with that before the root.",
    ],
)
NEAR_ZERO = 0.05


@pairwise_distances.case("three points against three others", tolerance=1e-3)
def equal_counts(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 4), draw(3, 4))


@pairwise_distances.case(
    "different numbers of points",
    cause="It works when `a` and `b` hold equally many points, but not otherwise. The result has a row "
    "per point of `a`, and a column per point of `b`.",
    control=equal_counts,
    explains_crash=True,
    tolerance=1e-3,
)
def unequal_counts(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 4), draw(5, 4))
    answer(draw(6, 3), draw(4, 3))


@pairwise_distances.case(
    "one point, or one coordinate",
    cause="It goes wrong with only one point, or only one coordinate. The result still has the shape (n, m).",
    control=unequal_counts,
    explains_crash=True,
    tolerance=1e-3,
)
def size_one(answer: Answer, draw: Draw) -> None:
    answer(draw(1, 4), draw(3, 4))
    answer(draw(3, 4), draw(1, 4))
    answer(draw(2, 1).abs() + 1, -draw(3, 1).abs())


@pairwise_distances.case(
    "each point against itself",
    cause=f"Points that are well apart work, but two equal ones come out more than {NEAR_ZERO} apart.",
    control=unequal_counts,
    tolerance=NEAR_ZERO,
)
def same_points(answer: Answer, draw: Draw) -> None:
    tables = [answer(points, points.clone()) for points in (draw(60, 7) / 2, draw(9, 70))]
    require(
        not any(table.isnan().any() for table in tables),
        "root_of_negative",
        "The distance from a point to itself comes out as NaN. Rounding can leave a squared distance just "
        "below 0, and that has no root.",
    )


@pairwise_distances.case("no loop", tolerance=1e-3)
def pairs_at_once(answer: Answer, draw: Draw) -> None:
    require_no_loop(answer, (draw(2, 4), draw(3, 4)), (draw(25, 31), draw(28, 31)))


def _require_little_memory(answer: Answer, a: Tensor, b: Tensor, mistake: str, limit: str) -> None:
    result = answer(a, b)
    with answer.running(), Operators() as seen:
        answer.function(a, b)
    allowed = 4 * (a.nbytes + b.nbytes + result.nbytes)
    require(
        seen.largest_bytes <= allowed,
        mistake,
        f"A tensor on the way to your result is too large. {limit}",
        f"your largest tensor takes {seen.largest_bytes:,} bytes, and {allowed:,} are allowed",
    )


@pairwise_distances.case("points with many coordinates", tolerance=1e-3)
def many_coordinates(answer: Answer, draw: Draw) -> None:
    limit = "There is no room for a number for every pair of points and every coordinate."
    _require_little_memory(answer, draw(90, 70), draw(80, 70), "huge_intermediate", limit)


@pairwise_distances.case("many points against a few", tolerance=1e-3)
def lopsided(answer: Answer, draw: Draw) -> None:
    limit = (
        "With many points on one side and few on the other, there is no room for a table of the many "
        "against themselves."
    )
    for n, m in [(500, 3), (3, 500)]:
        _require_little_memory(answer, draw(n, 12), draw(m, 12), "table_within_one_side", limit)


@pairwise_distances.slips(
    no_root="You return the squared distances.",
    sums_absolute="You add up the absolute differences. Add up their squares, and take the root.",
    adds_product="You measure the length of a + b. The product term has a minus sign.",
    product_once="The product term counts twice: (a - b)² = a² - 2ab + b².",
    lengths_not_squared="You add the points' lengths, where their squared lengths belong.",
    both_lengths_in_a_row="The squared lengths of `a` line up with the columns. They belong to the rows.",
    lengths_swapped="The lengths of `a` go with the columns, and those of `b` with the rows. Swap them.",
    squeezes="An axis of size 1 is missing from your result. `squeeze()` with no `dim` removes every such "
    "axis.",
    no_product="The product term is missing: (a - b)² = a² - 2ab + b².",
)
def slipped_distances(slip: str, a: Tensor, b: Tensor) -> Tensor:
    if slip == "sums_absolute":
        return (a[:, None] - b).abs().sum(dim=-1)
    of_a, of_b = (
        (points**2).sum(dim=1) ** (0.5 if slip == "lengths_not_squared" else 1) for points in (a, b)
    )
    if slip == "lengths_swapped":
        lengths = of_a + of_b[:, None]
    else:
        lengths = (of_a if slip == "both_lengths_in_a_row" else of_a[:, None]) + of_b
    squared = (
        lengths + {"adds_product": 2, "product_once": -1, "no_product": 0}.get(slip, -2) * a @ b.T
    ).clamp(min=0)
    squared = squared.squeeze() if slip == "squeezes" else squared
    return squared if slip == "no_root" else squared.sqrt()
