import torch


def uniform(bound, *shape):
    return torch.empty(shape).uniform_(-bound, bound)
