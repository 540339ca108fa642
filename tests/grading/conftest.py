import textwrap

import pytest

from helpers import check
from tests.cells import run_cells

IMPORTS = "import logging, math, pdb, sys, time, torch\nimport torch.nn.functional as F\nfrom torch import nn"


@pytest.fixture
def define():
    """Run a cell, and get what it defines under this name."""
    return lambda name, source: run_cells(IMPORTS, textwrap.dedent(source).strip())[name]


@pytest.fixture
def checked(define):
    return lambda name, source: check(define(name, source), name)
