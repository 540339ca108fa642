"""The practice device, which simulates a GPU's rules on any CPU, and the choice of a real device.

`name` is what code passes as `device=`. `placement` records where each tensor is, `rules` says what CUDA
refuses and what makes it wait, and `simulation` applies both to every PyTorch call.
`stand_ins` covers the few calls that it cannot see.

May import `execution`.
"""

from helpers.device.choice import choose_device, synchronize
from helpers.device.simulation import count_syncs, practice_device, stop_practice_device

__all__ = ["choose_device", "count_syncs", "practice_device", "stop_practice_device", "synchronize"]
