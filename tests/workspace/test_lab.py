from collections import Counter

import pytest

from helpers import check, hint, solution


def softmax(x, dim=-1):
    return (x - x.logsumexp(dim, keepdim=True)).exp()


def test_an_unknown_name_gets_a_suggestion():
    result = check(softmax, "sofmax")
    assert result.status == "unavailable" and "Did you mean 'softmax'?" in result.feedback
    with pytest.raises(LookupError, match="Did you mean"):
        hint("sofmax")


def test_hints_come_one_at_a_time(monkeypatch):
    monkeypatch.setattr("helpers.workspace.lab._hints_taken", Counter())
    assert [repr(hint(softmax)).count("Hint ") for _ in range(4)] == [1, 2, 3, 3]
    assert repr(solution(softmax)).startswith("def softmax(")
