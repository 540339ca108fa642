"""A workspace that a release made works as it is, with no sync."""

import json
import shutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

HERE = Path(__file__).parent
IMPORTS = [line.split() for line in (HERE / "released_imports.txt").read_text().splitlines()[1:]]


@pytest.mark.parametrize("line", IMPORTS, ids=lambda line: line[0])
def test_a_released_import_works(line):
    module, *names = line
    assert find_spec(module)
    if module == "helpers.kernels":
        pytest.importorskip("triton")
    assert [name for name in names if not can_import(module, name)] == []


def can_import(module, name):
    return hasattr(package := import_module(module), name) or find_spec(f"{package.__name__}.{name}")


@pytest.mark.slow
def test_a_released_lesson_runs_and_shows_the_stored_progress(learner, course):
    """Lesson 01 without its outputs, and the progress after `check(softmax)`, as dc8f359 stored them."""
    shutil.unpack_archive(HERE / "released_workspace.zip", learner)
    lesson = nbformat.read(learner / "notebooks" / "01_storage_and_strides.ipynb", 4)
    lesson.cells.append(nbformat.v4.new_code_cell("import helpers\nhelpers.progress().statuses['softmax']"))
    NotebookClient(lesson).execute(cwd=learner / "notebooks")
    assert lesson.cells[-1].outputs[0].data["text/plain"] == "'passed'"
    chapters = json.loads(course("status", "--json").stdout)["chapters"]
    assert [e["name"] for c in chapters for e in c["exercises"] if e["status"] == "passed"] == ["softmax"]
