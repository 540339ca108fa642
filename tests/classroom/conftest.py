import csv
import json
import zipfile

import pytest

from helpers.classroom.assignment import Assignment
from helpers.classroom.marking import Marker
from helpers.classroom.preparation import sandbox_for
from helpers.classroom.runner import LabReport
from helpers.curriculum import find_lab
from helpers.grading import Result
from tests.conftest import ROOT

LAB = find_lab("09")
ANSWERS = LAB.regions
SETUP = Assignment(LAB).setup
FULL = len(ANSWERS)
PRIVATE = ROOT / "docs" / "examples" / "private_exercises.py"
GLOBAL_MAXIMUM = (
    "def softmax(x, dim=-1):\n    e = (x - x.max()).exp()\n    return e / e.sum(dim, keepdim=True)"
)


def notebook(*sources):
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": s.splitlines(True)} for s in sources
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1, ensure_ascii=False)


def solved(*extra, **replaced):
    return notebook(SETUP, *(ANSWERS | replaced).values(), *extra)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def report_with(status):
    return LabReport(LAB, {name: Result(name, status if name == "softmax" else "passed") for name in ANSWERS})


def rows(out):
    with (out / "grades.csv").open(encoding="utf-8", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="session")
def sandbox():
    return sandbox_for(Assignment(LAB))


@pytest.fixture
def mark(tmp_path, sandbox):
    """Grade one student's file, or files, for lab 09."""
    from helpers.classroom.collection import Student, files_in
    from helpers.classroom.limits import Limits

    def mark(content, sandbox=sandbox, lab=LAB, partial_credit=False, **limits):
        write(tmp_path / "ada", content if isinstance(content, dict) else {"lab.ipynb": content})
        return Marker(Assignment(lab), sandbox, Limits(**limits), partial_credit).mark(
            Student("ada", files=files_in(tmp_path / "ada"))
        )

    return mark
