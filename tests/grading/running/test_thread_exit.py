"""A case's thread is gone before the next starts. On Windows, the two would otherwise deadlock."""

import subprocess
import sys

import pytest

MANY_CASES = """
import torch
from helpers.grading.running.isolation import in_fresh_thread

for _ in range(200):
    in_fresh_thread(lambda: torch.set_default_device("meta"), 60)
print(torch.ones(1).device)
"""


@pytest.mark.slow
def test_a_case_may_leave_a_python_object_in_pytorchs_thread_locals():
    done = subprocess.run([sys.executable, "-c", MANY_CASES], capture_output=True, text=True, timeout=180)
    assert done.stdout.split() == ["cpu"], done.stderr
