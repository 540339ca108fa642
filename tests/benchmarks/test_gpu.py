"""The plumbing of the command that runs every GPU path. Nothing here says that a path works on a GPU."""

import json

import nbformat
import pytest
import torch

from benchmarks import amp_and_compile
from benchmarks.gpu import __main__ as command
from benchmarks.gpu import cases, lessons
from helpers.device import practice_device, stop_practice_device
from helpers.grading import Exercise
from tests.conftest import ROOT, run_python

WITHOUT_JUPYTER = """
import runpy, sys
sys.modules.update(dict.fromkeys(["IPython", "ipykernel", "ipywidgets", "nbformat", "nbclient"]))
runpy.run_module("benchmarks.gpu.lessons", run_name="__main__")
"""


def test_a_run_carries_on_after_a_failure_and_adds_to_its_report(tmp_path, monkeypatch):
    scripts = {"fails": "1 / 0", "hangs": "while True: pass", "works": "print(6 * 7)"}
    steps = {"rules": scripts, "checks": {"later": "pass"}}
    monkeypatch.setattr(
        command, "commands", lambda part, *_: [(n, ["-c", s]) for n, s in steps[part].items()]
    )
    monkeypatch.setattr(command, "STEP_SECONDS", 2)
    for part in steps:
        command.run_parts([part], "cpu", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["card"] == "no GPU (cpu)"
    assert [step["status"] for step in report["steps"]] == ["failed", "timed out", "passed", "passed"]
    assert "ZeroDivisionError" in report["steps"][0]["output"][-1] and report["steps"][2]["output"] == ["42"]


def test_each_lesson_with_gpu_cells_is_in_a_part(tmp_path):
    names = [name for part in command.LESSONS for name, _ in command.commands(part, "cpu", tmp_path)]
    assert names == [path.stem for path in lessons.lessons_with_gpu_cells()]
    assert {"13_fashion_mnist", "27_custom_ops", "28_triton", "34_capstone"} <= set(names)


@pytest.mark.slow
def test_a_lesson_runs_without_jupyter_and_reports_each_cell_that_fails(tmp_path):
    sources = [
        "from helpers import measured\nfrom helpers.pictures import plot_lines\nscript = 'written.py'",
        '%%capture\n%%writefile "{script}"\nanswer = 42',
        "missing",
        "plot_lines({})\nmeasured('written', open(script).read().strip())",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    nbformat.write(notebook, tmp_path / "lesson.ipynb")
    run = run_python("-c", WITHOUT_JUPYTER, tmp_path / "lesson.ipynb", cwd=ROOT)
    assert run.returncode == 1, run.stderr
    assert all(text in run.stdout for text in ("written: answer = 42", "cell 3: ", "3 of 4 cells ran"))


def test_a_reference_that_leaves_a_tensor_on_the_cpu_is_reported(capsys):
    scope = {"__name__": "helpers.reference.made_up", "torch": torch}
    exec("def shifted(x): return x + torch.ones(3)\ndef doubled(x): return 2 * x", scope)
    found = {}
    for name in ("shifted", "doubled"):
        exercise = Exercise(scope[name])
        exercise.case("a vector")(lambda answer, draw: answer(draw(3)))
        try:
            found[name] = cases.outcomes_on(practice_device(), exercise)
        finally:
            stop_practice_device()
    assert found == {"shifted": {"raised": 1}, "doubled": {"ran": 1}}
    assert "shifted, a vector: RuntimeError: Expected all tensors" in capsys.readouterr().out


def test_the_speedups_are_relative_to_eager():
    found = amp_and_compile.speedups(torch.device("cpu"), {"eager": (False, False), "amp": (True, False)})
    assert found["eager"] == 1 and found["amp"] > 0
