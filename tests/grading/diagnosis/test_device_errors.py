"""An answer that passes on the CPU is run on the practice device too."""

import re

import pytest
import torch
from torch import nn

from helpers import check
from helpers.checks import find_exercise
from helpers.curriculum import chapters_with_labs
from helpers.device import practice_device, stop_practice_device
from helpers.grading import Exercise, Prediction, grade
from helpers.grading.probes import GraphCounter
from tests.cells import cells_of, run_cells


def shifted(x):
    """Each element plus its position."""
    return x + torch.arange(len(x), device=x.device)


def graded(source, reference=shifted, **options):
    exercise = Exercise(reference, **{"any_device": True, **options})
    exercise.case("a vector")(lambda answer, draw: answer(draw(3)))
    exercise.case("a longer one")(lambda answer, draw: answer(draw(5)))
    return grade(exercise, run_cells("import numpy as np, torch", source)["f"])


LEFT_BEHIND = "def f(x):\n    positions = torch.arange(len(x))\n    return x + positions"


def test_the_feedback_has_the_line_the_tensor_and_where_it_was_made():
    result = graded(LEFT_BEHIND)
    assert (result.status, result.mistake, result.cases_passed) == ("wrong", "cpu_only", 1)
    for words in (
        "a GPU would raise",
        "simulates",
        "line 3, in f: return x + positions",
        "`positions` was left",
    ):
        assert words in result.feedback
    assert "comes from line 2, in f: positions = torch.arange" in result.feedback


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return torch.from_numpy(x.numpy() + np.arange(len(x))).float().to(x.device)",
        "def f(x): return x.cpu() + torch.arange(len(x))",
        "TABLE = torch.arange(9)\ndef f(x): return x + TABLE[: len(x)]",
        "def f(x): return x + torch.arange(len(x), device='cpu')",
        "def f(x): return x + torch.arange(len(x), device=x.device if len(x) < 4 else None)",
        "def f(x): return x + torch.distributions.Bernoulli(1.0).sample(x.shape).cumsum(0).to(x.dtype) - 1",
    ],
    ids=[
        "numpy",
        "a result on the CPU",
        "a global",
        "a fixed device",
        "only in a later case",
        "a distribution",
    ],
)
def test_what_a_gpu_refuses_fails(source):
    assert graded(source).mistake == "cpu_only"


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + torch.arange(len(x)).to(x)",
        "def f(x): return (x.cpu() + torch.arange(len(x))).to(x.device)",
        "def f(x):\n    print(x.numpy())\n    return x + torch.arange(len(x), device=x.device)",
        "def f(x):\n    with torch.device(x.device):\n        return x + torch.arange(len(x))",
        "def f(x): return torch.stack([value + torch.tensor(i) for i, value in enumerate(x)])",
        "def f(x):\n    torch.Generator(str(x.device))\n    return x + torch.arange(len(x), device=x.device)",
    ],
    ids=["to", "there and back", "debugging", "a default device", "scalars", "a gap in the simulation"],
)
def test_what_a_gpu_allows_passes(source):
    result = graded(source)
    assert result.passed and not result.notes, result.feedback


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + torch.arange(len(x), device='cuda' if x.is_cuda else 'cpu')",
        "def f(x): return x + torch.arange(len(x), device=x.get_device() if x.get_device() >= 0 else 'cpu')",
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
        "def f(x): return x + torch.arange(len(x)).to(device)",
    ],
)
def test_an_answer_that_would_choose_a_gpu_passes_with_advice(source):
    result = graded(source)
    assert result.passed and "asks which GPU" in result.feedback


def test_where_devices_are_not_taught_it_is_a_remark():
    result = graded(LEFT_BEHIND, any_device=False)
    assert result.passed and "a GPU would raise" in result.feedback
    assert [find_exercise(name).any_device for name in ("group_means", "stable_sum")] == [False, True]


def test_an_exercise_can_stay_on_the_cpu():
    assert graded(LEFT_BEHIND, stays_on_cpu="A reason.").feedback == "shifted: passed (2 of 2 cases)"


@pytest.mark.parametrize("is_buffer", [True, False])
def test_a_module_is_moved_as_its_user_would_move_it(is_buffer):
    class Shifted(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Buffer(torch.arange(3)) if is_buffer else torch.arange(3)

        def forward(self, x):
            return x + self.table

    exercise = Exercise(Shifted, any_device=True)
    exercise.case("a vector")(lambda answer, draw: answer.run(answer(), draw(3)))
    result = grade(exercise, Shifted)
    assert result.passed == is_buffer
    assert is_buffer or ("`self.table` was left" in result.feedback and "buffers" in result.feedback)


def process_state():
    stacks = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
    hooks = len(nn.modules.module._global_parameter_registration_hooks)
    registered = len(torch.serialization._package_registry), torch._C._get_privateuse1_backend_name()
    return torch.accelerator.current_accelerator(), torch.export.export, stacks, hooks, registered


def graphs_compiled():
    torch.compiler.reset()
    torch.compile(shifted, backend=(backend := GraphCounter()), fullgraph=True)(torch.ones(3))
    return len(backend.graphs)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_check_leaves_no_trace():
    torch.ones(1, requires_grad=True).sum().backward()
    before = process_state()
    assert graded(LEFT_BEHIND).mistake == "cpu_only"
    assert process_state() == before and graphs_compiled() == 1
    (batch,) = torch.utils.data.DataLoader(range(2), 2, pin_memory=True)
    assert batch.is_pinned() == torch.cuda.is_available()


def test_a_learners_own_simulation_neither_affects_a_check_nor_is_ended_by_it():
    cells = cells_of("solutions", "limit_and_score")
    answer = run_cells(cells["setup"], cells["answer-limit_and_score"])["limit_and_score"]
    x = torch.ones(2, device=practice_device())
    try:
        assert check(answer).passed
        assert str(x.device) == "practice:0"
    finally:
        stop_practice_device()


@pytest.mark.parametrize("chapter", chapters_with_labs()[2:], ids=lambda chapter: chapter.name)
def test_the_prompts_state_the_rule(chapter):
    cells = cells_of("labs", chapter.exercises[0])
    for name, source in chapter.regions.items():
        exercise, says_so = find_exercise(name), "Must work on any device" in cells[f"prompt-{name}"]
        if exercise.stays_on_cpu or isinstance(exercise, Prediction):
            assert not says_so, name
        elif re.search(r"Tensor|nn\.(Module|Parameter)|Optimizer", source):
            assert says_so and "practice device" in next(iter(cells.values())), name
