from helpers.authoring.starters import starter_source
from helpers.checks import find_exercise


def test_a_starter_can_go_without_annotations(monkeypatch):
    assert "Float[" in starter_source("cross_entropy")
    monkeypatch.setattr(find_exercise("cross_entropy"), "annotate", True)
    signature, docstring, body = starter_source("cross_entropy").splitlines()
    assert signature == "def cross_entropy(logits, targets, ignore_index=-100, label_smoothing=0.0):"
    assert docstring.startswith('    """') and body == "    raise NotImplementedError"
