import torch
from hypothesis import strategies as st
from torch.testing import assert_close

sizes = st.integers(1, 6)
seeds = st.integers(0, 10**6)


def assert_same_with_gradient(ours, theirs, x):
    results = [function(x.requires_grad_()) for function in (ours, theirs)]
    weights = torch.randn_like(results[0])
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result, x, weights) for result in results))
