import ast
import gc
import inspect

import nbformat
import pytest
import torch
from torch import nn

from helpers import debugging
from helpers.debugging import first_divergence, first_nonfinite, live_growth, record
from tests.conftest import ROOT


@pytest.fixture(autouse=True)
def cheap_collections():
    gc.freeze()
    yield
    gc.unfreeze()


def definitions(source):
    """Each function and class, without its annotations and docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.body = [
                ast.Assign([step.target], step.value, lineno=0) if isinstance(step, ast.AnnAssign) else step
                for step in node.body[bool(ast.get_docstring(node)) :]
            ]
    return {n.name: ast.unparse(n) for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}


def test_the_module_holds_the_code_that_the_lesson_builds():
    cells = nbformat.read(ROOT / "notebooks" / "32_debugging.ipynb", 4).cells
    taught = definitions("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    kept = definitions(inspect.getsource(debugging))
    assert {"first_nonfinite", "first_divergence", "live_growth"} <= set(kept)
    assert kept == {name: taught.get(name) for name in kept}


def test_the_innermost_first_module_is_named_and_no_hook_stays():
    model = nn.Sequential(nn.Tanh(), nn.Sequential(nn.Threshold(0, torch.inf), nn.Linear(2, 2)))
    assert first_nonfinite(model, torch.ones(2)) is None
    assert first_nonfinite(model, -torch.ones(2)) == "model.1.0"
    with pytest.raises(RuntimeError):
        first_nonfinite(model, torch.ones(3))
    assert not any(module._forward_hooks for module in model.modules())


def test_a_module_may_return_a_nest():
    assert first_nonfinite(nn.LSTM(2, 3), torch.full((4, 2), torch.nan)) == "model"


def test_equal_runs_agree_despite_nans_and_empty_tensors():
    def run():
        torch.manual_seed(0)
        nn.Linear(30, 20)(torch.randn(30)).log().sum().backward()

    assert first_divergence(record(run), record(run)) is None


@pytest.mark.parametrize(
    ("other", "found"),
    [
        (lambda: torch.ones(2).mul(2.000001).sum(), "result 1: aten.mul.Tensor (2,) differs"),
        (lambda: torch.ones(3).mul(2).sum(), "result 0: aten.ones.default (2,) differs"),
        (lambda: torch.ones(2).neg(), "result 1: aten.mul.Tensor in one run, aten.neg.default in the other"),
        (lambda: torch.ones(2).mul(2), "result 2: aten.sum.default in one run, the end in the other"),
    ],
)
def test_the_first_difference_is_named(other, found):
    assert first_divergence(record(lambda: torch.ones(2).mul(2).sum()), record(other)) == found


def test_growth_counts_what_a_graph_or_a_view_holds_and_not_optimizer_state():
    layer, kept = nn.Linear(3, 5), []
    optimizer = torch.optim.Adam(layer.parameters())

    def step():
        layer(torch.ones(3)).sum().backward()
        optimizer.step()

    assert live_growth(step) == {}
    assert live_growth(lambda: kept.append(torch.ones(10, 3)[0])) == {"aten.ones.default (10, 3)": 120}
    assert live_growth(lambda: kept.append(layer.bias.exp().sum())) == {
        "aten.exp.default (5,)": 20,
        "aten.sum.default ()": 4,
    }
    assert list(live_growth(lambda: kept.append(torch.tensor([1.0, 2.0]))).values()) == [8]
