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


POSITIONS = "def f(x):\n    positions = torch.arange(len(x))\n"
LEFT_BEHIND = f"{POSITIONS}    return x + positions"
PICK = "device = 'cuda' if torch.cuda.is_available() else 'cpu'\n"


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
        f"{POSITIONS}    x.is_cpu or torch.cuda.current_stream()\n    return x + positions.to(x)",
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
        f"{PICK}def f(x): return x + torch.arange(len(x)).to(device)",
        f"{POSITIONS}    if x.is_cuda: positions = positions.to(x.device)\n    return x + positions",
        f"{POSITIONS}    if x.device.type != 'cuda': return x + positions\n    return x + positions.to(x)",
        f"{PICK}{POSITIONS}    if device != 'cpu': return x + positions.to(x)\n    return x + positions",
    ],
)
def test_an_answer_that_would_use_a_real_gpu_passes_with_advice(source):
    result = graded(source)
    assert result.passed and "takes the device from its input" in result.feedback


def test_a_global_tensor_may_be_on_the_notebooks_device():
    assert graded(
        f"{PICK}TABLE = torch.arange(9, device=device)\ndef f(x): return x + TABLE[: len(x)]"
    ).passed


@pytest.mark.parametrize(
    "before",
    [
        "print(x.is_cuda, torch.cuda.is_available())",
        "if x.is_cuda: torch.cuda.synchronize()",
        "if x.device.type != 'cpu': torch.accelerator.synchronize()",
        "with torch.autocast('cuda' if x.is_cuda else 'cpu', enabled=False): pass",
        "x = x.to('cuda' if torch.cuda.is_available() else 'cpu')",
    ],
)
def test_a_mention_of_gpus_excuses_no_tensor_that_is_left_behind(before):
    assert graded(f"{POSITIONS}    {before}\n    return x + positions").mistake == "cpu_only"


@pytest.mark.parametrize(
    ("nothing", "advice"),
    [
        ("torch.rand(1, device=x.device, generator=torch.Generator())", "only on its own device"),
        ("x.type(torch.FloatTensor)", "Name a dtype"),
        ("(x.long() @ x.long())", "take floats only"),
        ("torch.distributions.Uniform(0, 1).sample(x.shape)", "was left on the CPU"),
    ],
)
def test_each_kind_of_refusal_has_its_advice(nothing, advice):
    result = graded(f"def f(x): return x + torch.arange(len(x), device=x.device) + 0 * {nothing}")
    assert result.mistake == "cpu_only" and advice in result.feedback


def test_a_fixed_gpu_is_pointed_to_the_inputs_device():
    result = graded("def f(x): return x + torch.arange(len(x)).to('cuda')")
    assert not result.passed and (torch.cuda.is_available() or "device=x.device" in result.feedback)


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


@pytest.mark.parametrize("kept", ["self.table.device", "self.table[:]"])
def test_what_a_module_remembers_from_its_init_is_not_moved(kept):
    source = f"""
class Shifted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Buffer(torch.arange(3))
        self.kept = {kept}

    def forward(self, x):
        return x + self.table.to(self.kept)
"""
    shifted = run_cells("import torch", source)["Shifted"]
    exercise = Exercise(shifted, any_device=True)
    exercise.case("a vector")(lambda answer, draw: answer.run(answer(), draw(3)))
    assert grade(exercise, shifted).mistake == "cpu_only"


def process_state():
    stacks = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
    hooks = len(nn.modules.module._global_parameter_registration_hooks)
    registered = len(torch.serialization._package_registry), torch._C._get_privateuse1_backend_name()
    replaced = torch.export.export, torch.Generator, torch.accelerator.synchronize, torch.cuda.synchronize
    return torch.accelerator.current_accelerator(), replaced, stacks, hooks, registered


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
