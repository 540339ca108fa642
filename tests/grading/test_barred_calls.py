import contextlib
import functools
import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import check
from helpers.grading import Bar, Exercise, grade
from helpers.reference import losses
from helpers.reference import storage_and_strides as strides

MADE_EARLIER = torch.zeros(2, 3)
ARRAY_MADE_EARLIER = np.zeros((2, 3))


def reversed_shape(shape):
    return shape[::-1]


@pytest.fixture
def exercise():
    made = Exercise(reversed_shape, hints=[], barred=[Bar([], "Use the sizes alone.", arrays=True)])
    made.case("a matrix")(lambda answer, draw: answer((2, 3)))
    return made


def hides_a_failed_operation(shape):
    try:
        return (torch.Tensor(*shape) @ torch.Tensor(*shape)).shape
    except RuntimeError:
        return shape[::-1]


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (lambda shape: torch.empty(shape).T.shape, "Tensors are"),
        (lambda shape: torch.empty(shape, device="meta").T.shape, "Tensors are"),
        (lambda shape: next(map(partial(torch.full, fill_value=0), [shape])).T.shape, "Tensors are"),
        (lambda shape: MADE_EARLIER.T.shape, "Tensors are"),
        (hides_a_failed_operation, "Tensors are"),
        (lambda shape: np.empty(shape).T.shape, "NumPy is"),
        (lambda shape, alias=np.ones: alias(shape).T.shape, "NumPy is"),
        (lambda shape: ARRAY_MADE_EARLIER.transpose().shape, "NumPy is"),
        (lambda shape: partial(np.broadcast_shapes, ())(shape[::-1]), "NumPy is"),
    ],
)
def test_a_tensor_or_an_array_is_refused(exercise, answer, named):
    result = grade(exercise, answer)
    assert result.mistake == "barred"
    assert result.explanation == f"{named} barred in this exercise. Use the sizes alone."


def test_a_size_is_no_tensor(exercise):
    assert grade(exercise, lambda shape: torch.Size(shape)[::-1]).passed


def test_other_bars_leave_tensors_and_arrays_alone(exercise):
    exercise.barred = (Bar(["flip"], "Use a slice."),)
    assert grade(exercise, lambda shape: torch.from_numpy(np.empty(shape)).T.shape).passed


ALIAS = torch.softmax


def swallows_errors(x, dim=-1):
    with contextlib.suppress(BaseException):
        return x.softmax(dim)


@pytest.mark.parametrize(
    "answer",
    [
        lambda x, dim=-1: ALIAS(x, dim),
        lambda x, dim=-1: x.softmax(dim),
        lambda x, dim=-1: F.log_softmax(x, dim).exp(),
        lambda x, dim=-1: torch.nn.Softmax(dim)(x),
        lambda x, dim=-1: F.softmin(-x, dim),
        lambda x, dim=-1: torch.special.softmax(x, dim),
        lambda x, dim=-1: torch.ops.aten._softmax.default(x, dim, False),
        lambda x, dim=-1: next(map(torch.softmax, [x], [dim])),
        functools.partial(torch.softmax, dim=-1),
        torch.softmax,
        swallows_errors,
    ],
)
def test_a_bar_covers_every_route(answer):
    assert check(answer, "softmax").mistake == "barred"


def test_a_helper_with_a_barred_name_is_the_learners_own():
    def log_softmax(x, dim):
        return x - x.logsumexp(dim, keepdim=True)

    assert check(lambda x, dim=-1: log_softmax(x, dim).exp(), "softmax").passed


def test_the_reference_is_no_answer():
    assert check(lambda x, dim=-1: losses.softmax(x, dim), "softmax").mistake == "calls_reference"


def imports_it_for_a_scalar(shape):
    if not shape:
        from helpers.reference.storage_and_strides import contiguous_strides

        return contiguous_strides(shape)
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


@pytest.mark.parametrize("bars", [(), (Bar(["stride"], "No."),)])
@pytest.mark.parametrize(
    "answer", [imports_it_for_a_scalar, lambda shape: (1,) if shape else strides.contiguous_strides(shape)]
)
def test_nor_is_it_one_in_a_later_case(answer, bars):
    exercise = Exercise(strides.contiguous_strides, barred=bars)
    exercise.case("a vector")(lambda answer, draw: answer((3,)))
    exercise.case("a scalar")(lambda answer, draw: answer(()))
    assert grade(exercise, answer).mistake == "calls_reference"
