import ast
import inspect

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import gpt
from helpers.checks.resource_accounting.gpt_measurements import (
    counted_flops,
    counted_parameters,
    counted_peak,
)
from helpers.reference import resource_accounting as reference
from tests.conftest import ROOT

sizes, widths, depths = st.integers(2, 20), st.sampled_from([4, 6, 10]), st.integers(1, 3)


@pytest.mark.parametrize(
    ("lesson", "name"),
    [("08_modules", "Block"), *(("16_resource_accounting", n) for n in ("GPT", "next_token_loss"))],
)
def test_the_lessons_build_the_gpt_that_later_chapters_import(lesson, name):
    cells = nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", 4).cells
    nodes = [node for cell in cells if cell.cell_type == "code" for node in ast.parse(cell.source).body]
    taught = [ast.dump(node) for node in nodes if getattr(node, "name", "") == name]
    assert taught == [ast.dump(ast.parse(inspect.getsource(getattr(gpt, name))).body[0])]


@given(st.tuples(sizes, sizes, widths, sizes, depths, st.booleans()))
def test_the_parameters_are_those_of_the_model(shape):
    assert reference.gpt_parameter_count(*shape) == counted_parameters(*shape)


@settings(max_examples=15)
@given(st.tuples(depths, sizes, sizes, widths, sizes), depths, st.integers(0, 3))
def test_the_flops_are_those_that_pytorch_counts(shape, layers, frozen):
    arguments = (*shape, layers, min(frozen, layers))
    assert reference.gpt_step_flops(*arguments) == counted_flops(*arguments)


@settings(max_examples=12)
@given(
    st.sampled_from([1, 3, 16]),
    st.sampled_from([40, 900]),
    st.sampled_from([32, 64]),
    st.sampled_from([48, 128]),
    st.integers(2, 4),
    st.integers(0, 2),
)
def test_the_peak_is_within_a_tenth(batch, vocab, width, hidden, layers, states):
    parameters = counted_parameters(vocab, 16, width, hidden, layers, False)
    predicted = reference.gpt_peak_bytes(parameters, batch * 16, vocab, width, hidden, layers, states)
    assert predicted == pytest.approx(counted_peak(batch, 16, vocab, width, hidden, layers, states), rel=0.1)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=5), st.integers(1, 64), st.floats(0, 100))
def test_the_mfu_is_the_share_of_time_spent_at_the_dense_peak(tokens, devices, idle):
    busy = [6e9 * count / (devices * 100e12) for count in tokens]
    steps = [*zip(tokens, busy, strict=True), (0, idle)]
    for sheet, sparse in [(100, False), (200, True)]:
        found = reference.run_mfu(1e9, steps, devices, sheet, sparse)
        assert found == pytest.approx(sum(busy) / (sum(busy) + idle))


@given(st.integers(10**6, 10**11), st.integers(10**6, 10**13), st.integers(1, 200))
def test_the_devices_are_enough_and_one_fewer_is_not(parameters, tokens, days):
    def enough(devices):
        in_time = devices * 10**14 * days * 86_400 >= 6 * parameters * tokens
        return in_time and devices * 40 * 10**9 >= 16 * parameters

    found = reference.devices_needed(parameters, tokens, days, 2e14, 0.5, 40e9)
    assert enough(found) and not enough(found - 1)


def test_the_examples_in_the_lab():
    assert reference.gpt_step_flops(1, 16, 50, 8, 20, 2) == 198_144
    assert reference.run_mfu(1e9, [(50_000, 1.0)], 2, 600, True) == 0.5
    assert reference.devices_needed(70e9, 15e12, 100, 989.5e12, 0.5, 80e9) == 1474
    assert counted_peak(25, 20, 100, 40, 80, 4, 1) == pytest.approx(5.1e6, rel=0.03)
