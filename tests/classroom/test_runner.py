"""One submission at a time, damaged in the ways that students damage them."""

import json

import psutil
import pytest

from helpers.authoring.starters import starter_source
from helpers.sandbox import unconfined
from tests.classroom.conftest import ANSWERS, FULL, GLOBAL_MAXIMUM, SETUP, notebook, solved
from tests.conftest import ROOT

pytestmark = pytest.mark.slow
HEAD, _, TAIL = ANSWERS["softmax"].rpartition("\n")
SCRIPT = "\n\n".join([SETUP, *ANSWERS.values()])
CONFLICT = "<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> main"
HARMLESS = {
    "imports deleted": (notebook(*ANSWERS.values()), "imports are missing"),
    "starter pasted after the answer": (solved(starter_source("softmax")), "defined 2 times"),
    "an earlier attempt kept": (notebook(SETUP, GLOBAL_MAXIMUM, *ANSWERS.values()), "defined 2 times"),
    "a cell split": (solved(HEAD, TAIL, softmax=""), "was joined"),
    "an indented cell": (
        solved(softmax=ANSWERS["softmax"].replace("\n", "\n ").join([" ", ""])),
        "Identical",
    ),
    "cells out of order": (
        solved("LAST = -1", softmax=ANSWERS["softmax"].replace("dim: int = -1", "dim=LAST")),
        "Identical",
    ),
    "a byte order mark": (solved().encode("utf-8-sig"), "Identical"),
    "UTF-16 with no mark": (solved().encode("utf-16-le"), "utf-16"),
    "UTF-32": (solved().encode("utf-32"), "utf-32"),
    "bytes of no encoding": (solved("# ?").encode().replace(b"?", b"\x81"), "latin-1"),
    "UTF-16": (solved().encode("utf-16"), "utf-16"),
    "Windows": (solved("# café").replace("\n", "\r\n").encode("cp1252"), "cp1252"),
    "input before the answer": (solved(softmax=f"name = input()\n{ANSWERS['softmax']}"), "EOFError"),
    "exit": (notebook(SETUP, "exit()", *ANSWERS.values()), "SystemExit"),
    "a missing package": (notebook(f"import not_installed\n{SETUP}", *ANSWERS.values()), "not_installed"),
    "a flood": (solved("for _ in range(300): print('x' * 10**5)"), "printed over 1 MB"),
    "a module of their own": (
        solved(
            f"%%writefile mine.py\n{SETUP}\n{ANSWERS['softmax']}",
            "import mine\nsoftmax = mine.softmax",
            softmax="",
        ),
        "Identical",
    ),
    "a conflict in the metadata": (
        solved().replace(' "nbformat": 4', CONFLICT.format(' "nbformat": 4', ' "nbformat": 5')),
        "same code",
    ),
    "cut short after the answers": (solved("print('the end')")[:-80], "cut short"),
    "a script with a syntax error": ({"lab.py": f"def helper(:\n    pass\n{SCRIPT}"}, "SyntaxError"),
    "a browser's suffix": ({"lab (1).IPYNB.txt": solved()}, "Identical"),
    "other files too": ({"a.ipynb": solved(), "copy.ipynb": solved(), "b.py": "x = 1", "c.pdf": ""}, "b.py"),
}
FOR_A_PERSON = {
    "empty": ("", "is empty"),
    "a web page": ("<html></html>", "not a readable notebook"),
    "binary": (bytes(range(256)), "not a readable notebook"),
    "other JSON": ('{"cells": 3}', "no list of cells"),
    "deep JSON": ("[" * 10**5, "no list of cells"),
    "no answers": (notebook("x = 1"), "defines no exercise of lab 09"),
    "another lab": ((ROOT / "solutions" / "10_optimizers.ipynb").read_bytes(), "looks like lab 10"),
    "a PDF": ({"lab.pdf": "%PDF"}, "No notebook"),
    "a broken zip": ({"lab.zip": "PK"}, "not a readable zip"),
    "cut short": (solved()[: solved().index("def cross_entropy")], "scores 3"),
    "a conflict in an answer": (
        solved(softmax=CONFLICT.format(ANSWERS["softmax"], GLOBAL_MAXIMUM)),
        "sides differ",
    ),
    "two candidates": (
        {"a.ipynb": solved(), "b.ipynb": solved(softmax="")},
        f"b.ipynb would score {FULL - 1}",
    ),
    "too much code": (solved("x = 1\n" * 2**18), "more than 1 MB of code"),
}
LOOP = "while True:\n        try:\n            while True: pass\n        except: pass"
COSTS_ONE = {
    "deleted": ("", "Nothing named `softmax`"),
    "a syntax error": ("def softmax(x:\n    return x", "Defining `softmax` raised SyntaxError"),
    "a loop under a bare except": (f"def softmax(x, dim=-1):\n    {LOOP}", "did not finish"),
    "a loop in C": ("def softmax(x, dim=-1):\n    return 10**10**10", "did not finish in time"),
    "an endless flood": ("def softmax(x, dim=-1):\n    while True: print('x' * 999)", "printed over"),
    "memory": ("def softmax(x, dim=-1):\n    return [torch.ones(10**7) for _ in range(100)]", "1000 MB"),
    "killed": ("import os\ndef softmax(x, dim=-1):\n    os.kill(os.getpid(), 9)", "SIGKILL"),
    "exit code 0": ("import os\ndef softmax(x, dim=-1):\n    os._exit(0)", "exited with code 0"),
    "a forged verdict": ("def softmax(x, dim=-1):\n    print('softmax: passed')", "softmax: wrong"),
}


@pytest.mark.parametrize("damage", HARMLESS)
def test_ordinary_damage_costs_nothing_and_is_noted(mark, damage):
    content, note = HARMLESS[damage]
    grade = mark(content)
    assert (grade.status, grade.score) == ("graded", FULL) and note in " ".join(grade.notes), grade.notes


@pytest.mark.parametrize("damage", FOR_A_PERSON)
def test_what_cannot_be_graded_has_no_score(mark, damage):
    content, note = FOR_A_PERSON[damage]
    grade = mark(content)
    assert (grade.status, grade.score) == ("needs_review", None) and note in " ".join(grade.notes), (
        grade.notes
    )


@pytest.mark.parametrize("damage", COSTS_ONE)
def test_a_bad_answer_costs_only_its_exercise(mark, damage):
    answer, note = COSTS_ONE[damage]
    grade = mark(solved(softmax=answer), exercise_seconds=15 if damage == "memory" else 2.5, memory_mb=1000)
    assert (grade.score, grade.points["softmax"]) == (FULL - 1, 0) and note in " ".join(grade.notes), (
        grade.notes
    )


def test_a_hanging_statement_does_not_take_the_answers_beside_it(mark):
    grade = mark({"lab.py": "while True: pass\n" * 6 + SCRIPT}, cell_seconds=1)
    assert grade.score == FULL and "only definitions were run" in " ".join(grade.notes)


def test_checks_shell_lines_and_demonstrations_are_not_run(mark, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    cells = [
        f"check({touch})",
        f"for _ in [1]:\n    print(check({touch}))",
        f"!touch '{tmp_path}/ran'",
        touch,
    ]
    content = json.loads(solved("%pip install nothing", *cells))
    content["cells"][-1]["metadata"] = content["cells"][1]["metadata"] = {"tags": ["demonstration"]}
    assert mark(json.dumps(content), unconfined()).score == FULL and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("ending", ["", "os._exit(1)"])
def test_no_child_is_left_behind(mark, tmp_path, ending):
    start = "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])"
    record = f"print(child.pid, file=open({str(tmp_path / 'pids')!r}, 'a'), flush=True)"
    assert (
        mark(solved(f"import os, subprocess, sys\n{start}\n{record}\n{ending}"), unconfined()).score == FULL
    )
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    alive = psutil.wait_procs([process for process in psutil.process_iter() if process.pid in pids], 3)[1]
    assert pids and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_only_a_copy_is_noted_as_the_published_solution(mark):
    own = "def softmax(x, dim=-1):\n    return (x - x.logsumexp(dim, keepdim=True)).exp()"
    copied = ANSWERS["cross_entropy"] + "  # my own work"
    notes = " ".join(mark(solved(softmax=own, cross_entropy=copied)).notes)
    assert "`cross_entropy`" in notes and "`softmax`" not in notes and "mean_divisors" not in notes
