import re

import pytest
import torch
import torch.nn.functional as F

from helpers import check
from helpers.reference.pytorch_source import Diagonal, OpLogger, five_entries, precise_dot_source
from helpers.tools import has_tools
from helpers.torch_source import NATIVE_FUNCTIONS, derivative_entry, excerpt, native_entry, read_source


@pytest.mark.parametrize("operator", ["trace", "sqrt", "gelu", "masked_fill.Scalar", "square"])
def test_each_function_is_declared_in_the_generated_header(operator):
    header = read_source(f"torch/include/ATen/ops/{operator.partition('.')[0]}_native.h")
    assert re.search(rf" (structured_)?{five_entries()[f'{operator}: function']}[( ]", header)


def test_the_logger_gives_the_labs_example():
    a, b = torch.ones(2, 3), torch.ones(3)
    with OpLogger() as logger:
        assert (a + b).sum().item() == 12
    assert logger.log == [
        ("aten.add.Tensor", [(2, 3), (3,)], [(2, 3)]),
        ("aten.sum.default", [(2, 3)], [()]),
        ("aten._local_scalar_dense.default", [()], []),
    ]


@pytest.mark.parametrize(
    "work",
    [
        lambda d, x: d @ x,
        lambda d, x: x @ d,
        lambda d, x: (d @ d).t() + x,
        lambda d, x: F.linear(x, d, x[0]),
        lambda d, x: torch.stack([x, d]),
        lambda d, x: x.clone().mul_(d),
    ],
)
def test_a_diagonal_acts_like_the_dense_matrix_in_both_passes(work):
    entries, x = torch.randn(5), torch.randn(5, 5, requires_grad=True)
    ours, dense = work(Diagonal(entries), x), work(entries.diag(), x)
    torch.testing.assert_close(ours, dense)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, dense)))


@pytest.mark.slow
def test_the_replaced_kernel_does_not_outlive_its_check():
    if not has_tools("compiler", "ninja"):
        pytest.skip("needs a compiler")
    before = torch._C._dispatch_dump("aten::dot")
    source = precise_dot_source()
    assert check(lambda: source, "precise_dot_source").passed
    assert torch._C._dispatch_dump("aten::dot") == before


def test_every_entry_is_found_whole_and_alone():
    names = re.findall(r"^- func: (.*?)\(", read_source(NATIVE_FUNCTIONS), re.MULTILINE)
    assert len(names) > 2000
    assert all(re.findall(r"^- func: (.*?)\(", native_entry(name), re.MULTILINE) == [name] for name in names)
    assert "tags:" in native_entry("add.Tensor").splitlines()[-1]


@pytest.mark.parametrize(
    ("find", "message"),
    [
        (lambda: native_entry("add"), "Similar names: add.Tensor"),
        (lambda: derivative_entry("square"), "no entry for 'square'"),
        (lambda: read_source("torch/include/gone.h"), "ships no"),
        (lambda: excerpt("a\nb", "c"), "no 'c'"),
        (lambda: excerpt("a\nb", "b", "a"), "no 'a' after 'b'"),
    ],
)
def test_a_missing_name_fails_loudly(find, message):
    with pytest.raises(LookupError, match=message):
        find()


def test_an_excerpt_is_whole_lines_without_comments():
    assert excerpt("x\n  f() {\n    // why\n\n    g();\n  } // f\n}", "f(", "}") == "f() {\n  g();\n} // f"
