"""With no diagnosis, the feedback says what passes, what is different here, and what was observed."""

import pytest
import torch

from helpers.grading import Exercise, grade
from helpers.grading.values.formatting import as_literal


def running_total(x):
    return x.cumsum(0)


@pytest.fixture
def exercise():
    made = Exercise(running_total)
    made.case("a matrix")(lambda answer, draw: answer(draw(5, 2)))
    made.case("more digits")(lambda answer, draw: answer(draw(5, 2, dtype=torch.float64)))
    return made


@pytest.mark.parametrize(
    ("spoil", "observation"),
    [
        (lambda y: y.flip(0), "the right rows, in reverse order"),
        (lambda y: y[[1, 0, 3, 4, 2]], "the right rows, in another order"),
        (lambda y: y.T.reshape(y.shape), "the right values, in other places"),
        (lambda y: y.roll(1, 0), "one step late"),
        (lambda y: y.roll(-1, 0), "one step early"),
        (torch.zeros_like, "all zero"),
        (lambda y: y.abs().neg().log(), "NaN"),
        (lambda y: y.half().to(y.dtype), "close, but not close enough"),
        (lambda y: torch.cat([y[:4], y[4:].exp()]), "Only the last row is wrong"),
    ],
)
def test_what_was_observed_is_said(exercise, spoil, observation):
    assert observation in grade(exercise, lambda x: spoil(x.cumsum(0))).explanation


def test_weights_that_did_not_move_are_noticed():
    def step(weight):
        weight.mul_(0.9)

    def scenario(answer, draw):
        answer(weight := torch.ones(3))
        return {"change in weight": weight - 1}

    exercise = Exercise(step, mutates=True)
    exercise.case("a step")(scenario)
    assert "`weight` did not move" in grade(exercise, lambda weight: weight.exp() is None or None).explanation


def test_the_failing_case_is_set_apart_and_its_input_can_be_pasted(exercise):
    inputs = []
    result = grade(
        exercise,
        lambda x: (
            inputs.append(x) or x.float().cumsum(0).half().to(x.dtype)
            if x.dtype == torch.float64
            else x.cumsum(0)
        ),
    )
    assert result.mistake is None and "These cases pass: a matrix." in result.evidence
    assert "Unlike in those, x has dtype torch.float64." in result.evidence
    pasted = []
    cell = result.evidence.partition("To try this input in a cell:\n")[2]
    exec("\n".join(map(str.strip, cell.splitlines())), {"torch": torch, "running_total": pasted.append})
    assert torch.equal(pasted[0], inputs[0])


def test_a_crash_shows_the_shapes_on_its_line(exercise, define):
    result = grade(
        exercise, define("answer", "def answer(x):\n ones = torch.ones(7)\n return x.cumsum(0) * ones")
    )
    assert "where x is (5, 2) float32, ones is (7,) float32" in result.evidence


@pytest.mark.parametrize(
    "x",
    [
        torch.tensor([[0.1, float("-inf")], [1e-30, 3e38]]),
        torch.arange(24.0).view(4, 6)[1:, ::2].T / 1,
        torch.arange(24).view(4, 6)[1:, ::2].T,
        torch.tensor([1 / 3]).expand(3),
        torch.tensor([1 / 3, 70000], dtype=torch.bfloat16),
        torch.tensor(2.5, requires_grad=True),
        torch.zeros(0, 3, dtype=torch.int8),
        torch.tensor([True, False]),
    ],
)
def test_a_literal_rebuilds_its_tensor_exactly(x):
    rebuilt = eval(as_literal(x))
    assert torch.equal(rebuilt, x)
    assert (rebuilt.dtype, rebuilt.stride(), rebuilt.requires_grad) == (x.dtype, x.stride(), x.requires_grad)


def test_a_large_input_is_not_written_out():
    assert as_literal(torch.zeros(100)) is None and as_literal([torch.nn.ReLU()]) is None
