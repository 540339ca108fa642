"""The watch on barred calls, which removes itself when an export begins."""

import pytest

from tests.conftest import run_python

COLLECTED_AT_THE_START_OF_A_CALL = """
import contextlib, gc, sys, types
from helpers.checks.export.exporting import exporting

left_by_an_export = {"__name__": "torch._dynamo.utils"}
exec("class Garbage:\\n    def __del__(self): print('collected')", left_by_an_export)

@contextlib.contextmanager
def running():
    sys.setprofile(lambda *event: None)
    yield
    sys.setprofile(None)

def nested(depth):
    return depth and nested(depth - 1)

for allocations in range(1, 6):
    with exporting(types.SimpleNamespace(running=running), {}):
        gc.disable()
        garbage = left_by_an_export["Garbage"]()
        garbage.cycle = garbage
        del garbage
        gc.set_threshold(gc.get_count()[0] + allocations)
        gc.enable()
        nested(20)
    gc.collect(0)
"""


@pytest.mark.slow
def test_a_finalizer_of_an_earlier_export_does_not_crash_the_process():
    run = run_python("-c", COLLECTED_AT_THE_START_OF_A_CALL)
    assert (run.returncode, run.stdout.split()) == (0, ["collected"] * 5), run.stderr
