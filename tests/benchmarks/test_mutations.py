"""The changes that the mutation sweep makes. The sweeps themselves run outside CI."""

import tomllib

import pytest

from benchmarks.mutations import mutants_of
from helpers.curriculum import chapter_of
from tests.conftest import ROOT


def changed_lines(kind, *body):
    source = "def f(x: tuple[int, 3], n=1):\n" + "".join(f"    {line}\n" for line in body)
    mutants = mutants_of(source)
    assert len({m.label for m in mutants}) == len({m.source for m in mutants} - {source}) == len(mutants)
    for mutant in mutants:
        compile(mutant.source, "mutant", "exec")
        assert mutant.source.startswith("def f(x: tuple[int, 3], n=1):\n")
    return {m.label.removeprefix(f"{kind}: ") for m in mutants if m.kind == kind}


@pytest.mark.parametrize(
    ("kind", "line", "expected"),
    [
        ("sign", "é = x + n", {"é = x - n"}),
        ("sign", "x -= -(x * n)", {"x += -(x * n)", "x -= (x * n)"}),
        ("sign", "x <= n != x", {"x >= n != x", "x <= n == x"}),
        ("axis", "x.sum(dim=-1).mean(0)", {"x.sum(dim=0).mean(0)", "x.sum(dim=-1).mean(1)"}),
        ("axis", "x.T[:, None]", {"(x)[:, None]", "x.T[None, :]"}),
        ("axis", "g(x, 'a b -> (a b)')", {"g(x, 'a b -> (b a)')"}),
        ("off by one", "x.shape[1] < 5", {"x.shape[1] <= 5", "x.shape[1] < 4", "x.shape[1] < 6"}),
        ("off by one", "range(n), True, 0.5", {"range(n - 1), True, 0.5"}),
    ],
)
def test_each_kind_of_change(kind, line, expected):
    assert changed_lines(kind, line) == expected


def test_a_line_is_not_dropped_if_any_check_would_notice():
    body = ['"""Text."""', "y = x", "y = y.t()", "with g():", "    y.go()", "    y.go()", "return y"]
    assert changed_lines("dropped", *body) == {"y = y.t()", "with g():", "y.go()", "y.go() (2)"}


def test_cpp_in_a_string_is_changed_too():
    body = ['return """', "for (; i < n; i++) {", "  out[i] += x;", '}"""']
    assert changed_lines("sign", *body) == {"out[i] -= x;"}
    assert changed_lines("off by one", *body) == {"for (; i <= n; i++) {"}
    assert changed_lines("dropped", *body) == {"out[i] += x;"}


def test_each_equivalent_mutant_exists_and_has_a_reason():
    listed = tomllib.loads((ROOT / "benchmarks" / "equivalent_mutants.toml").read_text(encoding="utf-8"))
    for name, reasons in listed.items():
        assert reasons.keys() <= {mutant.label for mutant in mutants_of(chapter_of(name).regions[name])}
        assert all(reasons.values())
