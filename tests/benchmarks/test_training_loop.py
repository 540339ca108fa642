"""What the chapters on speed promise beyond their own cells."""

import ast
import json

import nbformat
import pytest

from tests.conftest import ROOT, run_python

BENCHMARK = ROOT / "benchmarks" / "training_loop.py"


def bodies(source):
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return {function.name: [ast.dump(step) for step in function.body] for function in functions}


def test_the_benchmark_times_the_lessons_own_code():
    cells = nbformat.read(ROOT / "notebooks" / "17_profiling.ipynb", 4).cells
    taught = bodies("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    timed = bodies(BENCHMARK.read_text(encoding="utf-8"))
    for name in ("new_mlp", "keep_masks", "gradients_by_hand", "flatten"):
        assert taught[name] == timed[name]


@pytest.mark.slow
def test_the_benchmark_trains_both_loops_alike_and_ends_with_its_ratios():
    run = run_python(BENCHMARK, "--epochs", 1, env={"COURSE_DATA": "sample"})
    *lines, last = run.stdout.splitlines()
    assert json.loads(last).keys() == {"speedup", "over_floor"}, run.stderr
    tutorial, tuned = (
        float(line.rpartition(" ")[2].rstrip("%")) for line in lines if "test accuracy" in line
    )
    assert min(tutorial, tuned) > 70 and abs(tutorial - tuned) < 5
