"""jaxtyping in an answer: its errors are explained, and a starter can come with no annotations."""

import pytest
from beartype import beartype
from jaxtyping import Float, jaxtyped
from torch import Tensor

from helpers.grading import Exercise, grade


def row_sums(x):
    return x.sum(dim=1)


@jaxtyped(typechecker=beartype)
def sums_the_wrong_axis(x: Float[Tensor, "rows columns"]) -> Float[Tensor, " rows"]:
    return x.sum(dim=0)


@jaxtyped(typechecker=beartype)
def wants_a_square(x: Float[Tensor, "n n"]) -> Float[Tensor, " n"]:
    return x.sum(dim=1)


@jaxtyped(typechecker=beartype)
def multiplies_new_names(x: Float[Tensor, "rows a*b"]) -> Float[Tensor, " rows"]:
    return x.sum(dim=1)


@pytest.mark.parametrize(
    ("answer", "mistake", "shown"),
    [
        (sums_the_wrong_axis, "result_breaks_annotation", "Sizes so far: rows=2 columns=3"),
        (wants_a_square, "argument_breaks_annotation", "f32[2,3]"),
        (multiplies_new_names, "unbound_axis", "a*b"),
    ],
)
def test_an_error_from_jaxtyping_is_explained(answer, mistake, shown):
    exercise = Exercise(row_sums, hints=[])
    exercise.case("a matrix")(lambda answer, draw: answer(draw(2, 3)))
    result = grade(exercise, answer)
    assert (result.status, result.mistake) == ("crashed", mistake)
    assert shown in result.evidence
