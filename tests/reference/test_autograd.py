import operator

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers.checks.autograd.scalar import training
from helpers.grading.running.answer import Implementation, run_case
from helpers.reference import autograd

OPERATIONS = [
    operator.add,
    operator.sub,
    operator.mul,
    lambda a, b: a**2,
    lambda a, b: (2 + a * a) ** -0.5,
    lambda a, b: 1 - 3 * a,
]
programs = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=12
)


def run(program, leaves):
    """Each step combines any two earlier values, so the graphs are full of shared nodes."""
    values = list(leaves)
    for operation, a, b in program:
        values.append(operation(values[a % len(values)], values[b % len(values)]).tanh())
    return sum(values[1::2], values[-1])


@given(programs, st.lists(st.floats(-2, 2), min_size=2, max_size=3))
def test_scalar_follows_pytorch_through_two_backward_calls(program, starts):
    ours = [autograd.Scalar(start) for start in starts]
    theirs = [torch.tensor(start, dtype=torch.float64, requires_grad=True) for start in starts]
    result, expected = run(program, ours), run(program, theirs)
    for _ in range(2):
        result.backward()
        expected.backward(retain_graph=True)
    assert result.value == pytest.approx(expected.item())
    slopes = [0 if leaf.grad is None else leaf.grad.item() for leaf in theirs]
    assert [leaf.grad for leaf in ours] == pytest.approx(slopes, abs=1e-9)


def test_the_check_on_scalar_really_trains_its_net():
    reference = Implementation(autograd.Scalar, trusted=True, barred=(), mutates=False, name="Scalar")
    (losses,) = run_case(training, reference, [], seed=0).value.values()
    assert losses[0] > 2 and losses[-1] < 0.2


@given(programs)
def test_running_the_nodes_in_backward_order_gives_the_gradient(program):
    x = torch.tensor([0.3, -0.8], dtype=torch.float64, requires_grad=True)
    output = run(program, [x.sin(), x * 2]).sum()
    arrived = {output.grad_fn: torch.ones_like(output)}
    *inner, leaf = autograd.backward_order(output)
    for node in inner:
        sent = node(arrived.pop(node))
        for (source, _), share in zip(
            node.next_functions, sent if isinstance(sent, tuple) else [sent], strict=True
        ):
            if source is not None:
                arrived[source] = arrived.get(source, 0) + share
    assert_close(arrived[leaf], torch.autograd.grad(output, x)[0])


@given(st.floats(0.01, 0.3), st.integers(0, 5))
def test_descend_in_place_follows_sgd(lr, steps):
    ours, theirs = ([torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2)] for _ in range(2))
    ours[0].grad = torch.ones(2)
    optimizer, expected = torch.optim.SGD(theirs, lr), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = theirs[0].cos().sum()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    assert autograd.descend_in_place(lambda: ours[0].cos().sum(), ours, lr, steps) == pytest.approx(
        expected, abs=1e-5
    )
    assert_close(ours, theirs)


def gradient_after(line, start):
    x = torch.tensor(start, requires_grad=True)
    exec(line, {"x": x, "torch": torch})
    return x.grad.item()


@pytest.mark.parametrize(("line", "predicted"), autograd.gradient_left().items())
def test_each_line_leaves_its_gradient(line, predicted):
    assert gradient_after(line, 3.0) == predicted


@pytest.mark.parametrize(("line", "predicted"), autograd.backward_outcome().items())
def test_each_line_ends_as_predicted(line, predicted):
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda copy: copy):
        true_slope = gradient_after(line.replace("backward()", "backward(retain_graph=True)"), 1.0)
    if predicted == "error":
        with pytest.raises(RuntimeError):
            gradient_after(line, 1.0)
    else:
        assert (gradient_after(line, 1.0) == true_slope) == (predicted == "right")
