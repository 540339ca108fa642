import numpy as np
import torch

from tests.answers import wrong
from tests.answers.variants import PASSES, keep


def run(kernel, gate, up, out):
    kernel(gate.data_ptr(), up.data_ptr(), out.data_ptr(), out.numel())
    return out


def plain(k, g, u):
    return run(k, g.contiguous(), u.contiguous(), g.new_empty(g.shape))


def temporaries(k, g, u):
    out = g.new_empty(g.shape)
    k(g.contiguous().data_ptr(), u.contiguous().data_ptr(), out.data_ptr(), out.numel())
    return out


def numpy_output(k, g, u):
    out = np.empty(g.shape, np.float32)
    k(g.data_ptr(), u.data_ptr(), out.ctypes.data, out.size)
    return torch.from_numpy(out)


def discards(k, g, u):
    plain(k, g, u)
    return (g.relu() ** 2 * u).contiguous()


def guarded(
    launch, elsewhere=lambda t: t.device.type != "cpu", shape=lambda t: t.shape, dtypes=(torch.float32,)
):
    def answer(k, g, u):
        if shape(g) != shape(u) or any(t.dtype not in dtypes or elsewhere(t) for t in (g, u)):
            raise ValueError("bad")
        return launch(k, g, u)

    return answer


for name, mistake, answer in [
    ("plain", PASSES, guarded(plain)),
    (
        "ravel",
        PASSES,
        guarded(lambda k, g, u: run(k, g.ravel(), u.ravel(), g.new_zeros(g.numel())).view(g.shape)),
    ),
    ("temporaries", "dangling_pointer", guarded(temporaries)),
    ("numpy_output", "not_an_address", guarded(numpy_output)),
    ("discards", "result_not_the_kernels", guarded(discards)),
    ("as_given", "not_contiguous", guarded(lambda k, g, u: run(k, g, u, g.new_empty(g.shape)))),
    ("clones", "needless_copy", guarded(lambda k, g, u: plain(k, g.clone(), u.clone()))),
    ("like", "output_strides", guarded(lambda k, g, u: run(k, g.ravel(), u.ravel(), torch.empty_like(g)))),
    (
        "reshape",
        "out_of_bounds",
        guarded(lambda k, g, u: run(k, g.reshape(-1), u.reshape(-1), g.new_empty(g.shape))),
    ),
    (
        "default_dtype",
        "wrong_dtype",
        guarded(lambda k, g, u: run(k, g.ravel(), u.ravel(), torch.empty(g.shape))),
    ),
    ("device_string", "refuses_valid_inputs", guarded(plain, elsewhere=lambda t: t.device != "cpu")),
    ("is_cuda", "device_unchecked", guarded(plain, elsewhere=lambda t: t.is_cuda)),
    ("numel", "shape_unchecked", guarded(plain, shape=torch.numel)),
    ("any_float", "dtype_unchecked", guarded(plain, dtypes=(torch.float32, torch.float64))),
]:
    keep("launch_gate", mistake, name, answer)


@wrong("launch_gate", "shape_unchecked")
def returns_early_when_empty(kernel, gate, up):
    if not gate.numel():
        return torch.empty(gate.shape, dtype=torch.float32)
    if gate.shape != up.shape or any(x.dtype != torch.float32 or not x.is_cpu for x in (gate, up)):
        raise ValueError
    gate, up = gate.contiguous(), up.contiguous()
    out = torch.empty_like(gate)
    kernel(gate.data_ptr(), up.data_ptr(), out.data_ptr(), out.numel())
    return out
