from torch import Tensor

MicroBatches = list[tuple[Tensor, Tensor]]
