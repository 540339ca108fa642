import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers.checks.compile.fade_in import GivenFadeIn
from helpers.checks.compile.limit_and_score import given as starter
from helpers.reference import (
    compile,
)
from tests.reference.shared import assert_same_with_gradient, seeds


@given(seeds, st.sampled_from([0.0, 0.1, 9.0]))
def test_the_compile_repairs_keep_the_behaviour(seed, scale):
    torch.manual_seed(seed)
    x = scale * torch.randn(2, 2).double()
    assert_same_with_gradient(lambda x: compile.limit_and_score(x, 1.0), lambda x: starter(x, 1.0), x)
    ours, original = compile.FadeIn(3), GivenFadeIn(3)
    assert_close([ours(x.float()) for _ in range(5)], [original(x.float()) for _ in range(5)])


@pytest.mark.slow
def test_the_backend_and_the_loader_under_real_compile(problem):
    layer, x, _ = problem
    compiled = torch.compile(nn.Sequential(layer, nn.ReLU()), backend=compile.gelu_backend)
    assert_close(compiled(x), F.gelu(layer(x)))
    fresh = nn.Sequential(nn.Linear(4, 3))
    compile.load_weights(fresh, compiled.state_dict())
    assert_close(fresh(x), layer(x))
