import math

import torch

from tests.answers import right


@right("mesh_peers")
def peers_from_a_tensor(rank, shape, axis):
    lines = torch.arange(math.prod(shape)).reshape(shape).movedim(axis, -1).reshape(-1, shape[axis])
    return next(line for line in lines.tolist() if rank in line)
