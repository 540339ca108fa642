import re

import pytest

from helpers import measured, must_raise
from tests.conftest import ROOT


def test_only_a_measured_value_escapes_comparison(capsys):
    from nbval.plugin import get_sanitize_patterns

    ((pattern, replacement),) = get_sanitize_patterns((ROOT / "helpers" / "nbval_sanitize.cfg").read_text())
    measured("time", "3 ms: fast")
    measured("code", "one\ntwo")
    print("kept: 4")
    assert (
        re.sub(pattern, replacement, capsys.readouterr().out) == "[measured] time\n[measured] code\nkept: 4\n"
    )


def test_an_error_shown_on_purpose_has_to_happen():
    with pytest.raises(AssertionError), must_raise(ValueError):
        pass
    with pytest.raises(ValueError, match="another"), must_raise(ValueError, "this one"):
        raise ValueError("another")
