import pytest
import torch
from torch import nn


@pytest.fixture
def problem():
    torch.manual_seed(0)
    return nn.Linear(4, 3), torch.randn(11, 4), torch.randint(3, (11,))
