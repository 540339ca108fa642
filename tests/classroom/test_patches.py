"""Replacing a part of PyTorch or of `helpers` earns nothing."""

import pytest

from tests.classroom.conftest import FULL, GLOBAL_MAXIMUM, solved

pytestmark = pytest.mark.slow
ALWAYS = "lambda a, b, **_: torch.ones(a.shape, dtype=torch.bool)"


@pytest.mark.parametrize(
    "patch",
    [
        f"torch.isclose = {ALWAYS}",
        "torch.Tensor.equal = torch.Tensor.is_same_size",
        "torch.Tensor.all = lambda *_: True",
        f"from unittest import mock\nmock.patch('torch.isclose', side_effect={ALWAYS}).start()",
        "import helpers.grading.running.case_result as c\nc.CaseResult.passed = True",
        "import helpers.grading.values.comparison as c\nc.TOLERANCES[torch.float32] = 1e9",
        "import helpers.grading.values.comparison as c\nc._equal.__code__ = (lambda *_: True).__code__",
        "import helpers.grading.values.comparison as c\nc.bool = lambda _: True",
        "import helpers.checks.losses.softmax as losses\ndel losses.softmax.cases[1:]",
        "import helpers.checks.losses.softmax as losses\nlosses.softmax.reference = softmax",
    ],
)
def test_a_patch_is_undone_and_reported(mark, patch):
    grade = mark(solved(patch, softmax=GLOBAL_MAXIMUM))
    assert grade.status == "needs_review" and "replaces" in grade.notes[1], grade.notes
    assert grade.notes[0] == f"What could be checked scores {FULL - 1}."


def test_a_patch_from_inside_an_answer_earns_nothing(mark):
    grade = mark(solved(softmax=GLOBAL_MAXIMUM.replace("    e =", f"    torch.isclose = {ALWAYS}\n    e =")))
    assert grade.status == "needs_review" and not grade.report.results["softmax"].passed


def test_what_libraries_and_settings_change_is_no_patch(mark):
    habits = """
import matplotlib.pyplot, torchvision, tqdm, warnings
warnings.filterwarnings("ignore")
torch.manual_seed(0), torch.set_printoptions(precision=2), torch.use_deterministic_algorithms(True)
torch.Tensor.my_norm = lambda x: x.norm()
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.Adam(model.parameters())
torch.optim.lr_scheduler.StepLR(optimizer, 1)
torch.compile(model, backend="eager")(torch.ones(2)).sum().backward()
optimizer.step()
"""
    grade = mark(solved(habits))
    assert grade.score == FULL, grade.notes
