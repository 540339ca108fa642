"""The shared rules on how a result is reached."""

from functools import partial

import einops
import pytest
import torch

from helpers.checks.how import NO_AUTOGRAD, require_no_loop
from helpers.grading import Exercise, grade
from helpers.grading.probes import Operators


def row_sums(x):
    return x.sum(dim=1)


def recursive(x):
    return x.sum(1) if len(x) == 1 else torch.cat([x[:1].sum(1), recursive(x[1:])])


@pytest.mark.parametrize(
    ("answer", "mistake"),
    [
        (lambda x: x @ torch.ones(x.shape[1]), None),
        (lambda x: einops.reduce(x, "row column -> row", "sum"), None),
        (lambda x: x.sum([axis for axis in range(x.ndim) if axis]), None),
        (torch.vmap(torch.sum), None),
        (lambda x: torch.stack([row.sum() for row in x]), "loops"),
        (lambda x: torch.stack(list(map(torch.sum, x))), "loops"),
        (lambda x: torch.tensor([sum(row) for row in x.tolist()]), "loops"),
        (lambda x: sum(x.T), "loops"),
        (recursive, "loops"),
    ],
)
def test_a_loop_is_known_by_what_runs(answer, mistake):
    exercise = Exercise(row_sums, hints=[])
    exercise.case("two sizes")(lambda answer, draw: require_no_loop(answer, [draw(2, 3)], [draw(25, 27)]))
    result = grade(exercise, answer)
    assert (result.passed, result.mistake) == (mistake is None, mistake), result.feedback


def by_backward(x):
    x = x.clone().requires_grad_()
    x.square().sum().backward()
    return x.grad


@pytest.mark.parametrize(
    "answer",
    [
        by_backward,
        lambda x: partial(torch.autograd.grad, inputs=(y := x.clone().requires_grad_()))((y * y).sum())[0],
        torch.func.grad(lambda x: x.square().sum()),
        lambda x: torch.func.jvp(torch.square, (x,), (torch.ones_like(x),))[1],
        lambda x: torch.autograd.functional.jacobian(torch.square, x).diagonal(),
        lambda x: torch.autograd.functional.hvp(lambda v: v.pow(3).sum() / 3, x, torch.ones_like(x))[1],
        lambda x: torch.func.hessian(lambda v: v.pow(3).sum() / 3)(x).diagonal(),
        lambda x: x.clone().requires_grad_().square().grad_fn(torch.ones_like(x)).detach(),
        lambda x: torch.ops.aten.threshold_backward(2 * x, torch.ones_like(x), 0),
    ],
)
def test_every_route_to_autograd_is_barred(answer):
    exercise = Exercise(lambda x: 2 * x, hints=[], barred=[NO_AUTOGRAD])
    exercise.case("a vector")(lambda answer, draw: answer(draw(3)))
    assert grade(exercise, answer).mistake == "barred"
    assert grade(exercise, lambda x: x + x).passed


def test_an_answer_may_have_a_backward_and_a_grad_of_its_own():
    class Square:
        def backward(self, x):
            return grad(x)

    def grad(x):
        weight = x.clone()
        weight.grad = 2 * x
        assert "tensor" in repr(weight)
        return weight.grad

    exercise = Exercise(lambda x: 2 * x, hints=[], barred=[NO_AUTOGRAD])
    exercise.case("a vector")(lambda answer, draw: answer(draw(3)))
    assert grade(exercise, torch.no_grad()(Square().backward)).passed


def test_operators_sees_what_is_allocated_and_not_what_is_expanded():
    x = torch.ones(10)
    with Operators() as seen:
        x.expand(1000, 10).sum(0)
    assert (seen.names, seen.largest_bytes) == (["expand", "sum"], 40)
