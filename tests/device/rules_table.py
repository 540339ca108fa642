"""CUDA's rules, as code that runs on the practice device and on CUDA alike.

The comments name the place in PyTorch's source that has each rule.
"""

import copy
import io

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

TWO_DEVICES = "Expected all tensors to be on the same device, but found at least two devices, {0} and cpu!"
GOT = "Expected all tensors to be on the same device, but got {} is on {}, different from other tensors on {}"
INDICES = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
GENERATOR = "Expected a '{0.type}' device type for generator but found 'cpu'"
NO_NUMPY = "can't convert {0} device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory"


def on_cpu(argument):
    return GOT.format(argument, "cpu", "{0}")


def on_device(argument):
    return GOT.format(argument, "{0}", "cpu")


class ForgetsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * torch.full(grad.shape, 2.0)


class RemembersInBackward(ForgetsInBackward):
    @staticmethod
    def backward(ctx, grad):
        return grad * torch.full(grad.shape, 2.0, device=grad.device)


class Scaled(nn.Module):
    def __init__(self, as_buffer):
        super().__init__()
        self.scale = nn.Buffer(torch.ones(3)) if as_buffer else torch.ones(3)

    def forward(self, x):
        return x * self.scale


def reloaded(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


def gradient(leaf, function):
    function(leaf.requires_grad_()).sum().backward()
    return leaf.grad


def step_after_a_late_move(x):
    model = nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, foreach=False)
    model(torch.ones(3)).backward()
    optimizer.step()
    optimizer.load_state_dict(reloaded(optimizer.state_dict()))
    model.to(x.device)(x).sum().backward()
    optimizer.step()


def under(context, action):
    with context:
        return action()


def assigned(x, index, value):
    x[index] = value
    return x


# Each row gets `x`, which is on the device, and `h`, which is the same on the host. Both are 3 × 3.
REFUSED = {
    # TensorIterator.cpp, compute_types
    "add": (lambda x, h: x + h, TWO_DEVICES),
    "add, host first": (lambda x, h: h + x, TWO_DEVICES),
    "one element is no scalar": (lambda x, h: x * torch.ones(1), TWO_DEVICES),
    "a device scalar": (lambda x, h: h * x.sum(), TWO_DEVICES),
    "a host scalar that is written": (lambda x, h: torch.tensor(0.0).add_(x.sum()), TWO_DEVICES),
    "compare": (lambda x, h: x > h, TWO_DEVICES),
    "where": (lambda x, h: torch.where(x > 0, x, h), TWO_DEVICES),
    "out": (lambda x, h: torch.exp(x, out=h), TWO_DEVICES),
    "a view of the host": (lambda x, h: x + h.T[0], TWO_DEVICES),
    "from_numpy": (lambda x, h: x + torch.from_numpy(np.ones(3)), TWO_DEVICES),
    "the old constructor": (lambda x, h: x + torch.Tensor([1, 2, 3]), TWO_DEVICES),
    "a tensor of device scalars": (lambda x, h: x + torch.tensor([x[0, 0], x[0, 1], x[0, 2]]), TWO_DEVICES),
    "an old type": (lambda x, h: x + x.type(torch.FloatTensor), TWO_DEVICES),
    "an old type's name": (lambda x, h: x + x.type("torch.LongTensor"), TWO_DEVICES),
    "after .cpu()": (lambda x, h: x + x.cpu(), TWO_DEVICES),
    "to() is not in place": (lambda x, h: (h.to(x.device), x + h), TWO_DEVICES),
    "an attribute": (lambda x, h: Scaled(as_buffer=False).to(x.device)(x), TWO_DEVICES),
    "backward": (lambda x, h: gradient(x, ForgetsInBackward.apply), TWO_DEVICES),
    "a host leaf's gradient": (lambda x, h: x + gradient(h, lambda h: h.to(x.device)), TWO_DEVICES),
    "map_location": (lambda x, h: x + reloaded(x, map_location="cpu"), TWO_DEVICES),
    "inference mode": (lambda x, h: under(torch.inference_mode(), lambda: x + h), TWO_DEVICES),
    # core/op_registration/adaption.h, which the wrappers of operators without `device_check: NoCheck` call
    "mm": (lambda x, h: x @ h, on_cpu("mat2")),
    "a batch left behind": (lambda x, h: nn.Linear(3, 2).to(x.device)(h), on_cpu("mat1")),
    "a model left behind": (lambda x, h: nn.Linear(3, 2)(x), on_device("mat1")),
    "a model moved back": (lambda x, h: nn.Linear(3, 2).to(x.device).to("cpu")(x), on_device("mat1")),
    "cat": (lambda x, h: torch.cat([x, h]), on_cpu("tensors")),
    "cat onto an empty tensor": (lambda x, h: torch.cat([torch.tensor([]), x]), on_device("tensors")),
    "stack of scalars": (lambda x, h: torch.stack([x.sum(), h.sum()]), on_cpu("tensors")),
    "gather": (lambda x, h: x.gather(0, h.long()), on_cpu("index")),
    "scatter": (lambda x, h: h.scatter_(0, x.long(), 1.0), on_device("index")),
    "labels": (lambda x, h: F.cross_entropy(x, torch.arange(3)), on_cpu("target")),
    "embedding": (lambda x, h: F.embedding(torch.arange(2), x), on_cpu("index")),
    # native/TensorAdvancedIndexingUtils.h and TensorAdvancedIndexing.cpp
    "device indices": (lambda x, h: h[x[0].long()], INDICES),
    "a device mask": (lambda x, h: assigned(h, x > 0, 0.0), INDICES),
    "host values": (lambda x, h: assigned(x, torch.arange(3), h), TWO_DEVICES),
    # native/cuda/Indexing.cu and native/Convolution.cpp
    "masked_fill": (lambda x, h: x.masked_fill(h > 0, 0), "but got mask on cpu and self on {0}"),
    "conv": (lambda x, h: F.conv1d(x, h[None]), "and weight type (torch.FloatTensor) should be the same"),
    # core/Generator.h, check_generator
    "a host generator": (lambda x, h: torch.rand(3, device=x.device, generator=torch.Generator()), GENERATOR),
    "the default generator": (lambda x, h: x.normal_(generator=torch.default_generator), GENERATOR),
    "a device generator": (
        lambda x, h: torch.rand(3, generator=torch.Generator(x.device)),
        "Expected a 'cpu' device type for generator but found '{0.type}'",
    ),
    # native/cuda/Blas.cpp
    "integer mm": (lambda x, h: x.long() @ x.long(), "\"addmm_{0.type}\" not implemented for 'Long'"),
    "integer bmm": (
        lambda x, h: x.int()[None].bmm(x.int()[None]),
        "\"baddbmm_{0.type}\" not implemented for 'Int'",
    ),
    # optim/optimizer.py and distributions/uniform.py, which follow the device of a tensor that they have
    "an optimizer's state, loaded before the move": (lambda x, h: step_after_a_late_move(x), TWO_DEVICES),
    "a distribution": (lambda x, h: x + torch.distributions.Uniform(0, 1).sample([3]), TWO_DEVICES),
    # csrc/utils/tensor_numpy.cpp
    "numpy": (lambda x, h: x.numpy(), NO_NUMPY),
    "a NumPy function": (lambda x, h: np.exp(x), NO_NUMPY),
}

# Each gives a tensor that is on the device.
STAYS_ON_DEVICE = {
    "a host scalar": lambda x, h: torch.tensor(2.0) * x + h.sum(),
    "where, with a host scalar": lambda x, h: torch.where(x > 0, x, torch.tensor(0.0)),
    "host indices": lambda x, h: x[torch.arange(2), [0, 1]],
    "a host mask": lambda x, h: x[h > 0],
    "assign a number": lambda x, h: assigned(x, h > 0, 1.0),
    "assign to a slice": lambda x, h: assigned(x, slice(0, 2), h[:2]),
    "copy_": lambda x, h: x.copy_(h),
    "factories": lambda x, h: torch.eye(3, device=x.device) + torch.arange(3, device=x.device.type),
    "data": lambda x, h: torch.tensor([1.0], device=x.device) + torch.as_tensor(h, device=str(x.device)),
    "like": lambda x, h: torch.rand_like(x) + x.new_ones(3) + x.new_tensor([1.0]) + torch.as_tensor(x),
    "like, on another device": lambda x, h: torch.zeros_like(h, device=x.device),
    "to a tensor": lambda x, h: h.to(x) + h.type_as(x) + h.to(torch.device(x.device), torch.float64),
    "a type's name": lambda x, h: h.long().type(x.type()) + x.type(torch.float64),
    "to a dtype": lambda x, h: x.to(torch.float64).float(),
    "a default device": lambda x, h: under(x.device, lambda: torch.ones(3)),
    "one_hot": lambda x, h: F.one_hot(x.long()),
    "a buffer": lambda x, h: Scaled(as_buffer=True).to(x.device)(x),
    "a module built there": lambda x, h: nn.Linear(3, 2, device=x.device)(x),
    "a deep copy": lambda x, h: copy.deepcopy(nn.BatchNorm1d(3).to(x.device))(x),
    "attention": lambda x, h: nn.TransformerEncoderLayer(3, 1, 4).to(x.device)(x),
    "packed sequences": lambda x, h: nn.GRU(1, 2).to(x.device)(
        nn.utils.rnn.pack_padded_sequence(x[..., None], torch.tensor([3, 2, 1]))
    )[1],
    "backward": lambda x, h: gradient(x, lambda x: RemembersInBackward.apply(x[1:]).cpu()),
    "autocast": lambda x, h: under(torch.autocast(x.device.type), lambda: x @ x),
    "a generator": lambda x, h: torch.rand(3, device=x.device, generator=torch.Generator(x.device)),
    "a generator's device": lambda x, h: torch.rand(
        3, generator=(g := torch.Generator(x.device)), device=g.device
    ),
    "drawn on the host": lambda x, h: torch.rand(3, generator=torch.Generator().manual_seed(1)).to(x.device),
    "a distribution": lambda x, h: (
        torch.distributions.Uniform(x, 2.0).sample() + torch.distributions.Normal(x, 1).sample()
    ),
    "integer products on the host": lambda x, h: (h.long() @ h.long()).to(x.device),
    "vmap": lambda x, h: torch.vmap(lambda row: row + torch.ones(3, device=row.device))(x),
    "save and load": lambda x, h: reloaded(x) + reloaded(h, map_location=x.device),
}

STAYS_ON_HOST = {
    "through NumPy": lambda x, h: torch.from_numpy(x.cpu().numpy() + x.numpy(force=True)),
    "copy_": lambda x, h: h.copy_(x),
    "assign a device scalar": lambda x, h: assigned(h, (0, 0), x.sum()),
    "a device scalar as an index": lambda x, h: h[x.argmax()],
    "a size from the device": lambda x, h: torch.arange(x.argmax() + 2),
    "to a tensor": lambda x, h: x.to(h),
}

# The number of host syncs, as `torch.cuda.set_sync_debug_mode` sees them.
SYNCS = {
    "arithmetic": (lambda x, h: (x @ x).softmax(0).sum() * 2, 0),
    "shapes": (lambda x, h: (len(x), x.shape, x.to(x.device)), 0),
    "masked_fill": (lambda x, h: assigned(x, x > 0, 0.0), 0),
    "one_hot": (lambda x, h: F.one_hot(x.long(), 2), 0),
    "a copy that does not block": (lambda x, h: h.to(x.device, non_blocking=True), 0),
    "the host alone": (lambda x, h: (h.sum().item(), h.tolist(), h[h > 0]), 0),
    "item": (lambda x, h: x.sum().item(), 1),
    "if": (lambda x, h: 1 if x.isnan().any() else 0, 1),
    "tolist": (lambda x, h: x.tolist(), 1),
    "to the host": (lambda x, h: x.cpu(), 1),
    "to the device": (lambda x, h: h.to(x.device), 1),
    "data": (lambda x, h: torch.tensor([1.0], device=x.device), 1),
    "a mask": (lambda x, h: x[x > 0], 1),
    "nonzero": (lambda x, h: x.nonzero(), 1),
    "host indices": (lambda x, h: x[torch.arange(2)], 1),
}


def operands(device):
    return torch.eye(3, device=device), torch.eye(3)
