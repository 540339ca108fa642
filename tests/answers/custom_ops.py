import math

import numpy as np
import torch
from torch import Tensor

from tests.answers import right, wrong


def keep(exercise, name, mistake, answer):
    """A right answer if `mistake` is "", and one that only has to be refused if it is None."""
    answer.__name__ = name
    (right(exercise) if mistake == "" else wrong(exercise, mistake))(answer)


def threaded(body, grain=32768, n="n"):
    return f"parallel_for(0, {n}, {grain}, [&](int64_t begin, int64_t end) {{\n{body}\n}});\n"


START = "int64_t i = begin;\n"
VECTORS = """for (; i + Vec::size() <= end; i += Vec::size()) {
  Vec g = maximum(Vec::loadu(gate + i), Vec(0.0f));
  (g * g * Vec::loadu(up + i)).store(out + i);
}
"""
TAIL = "for (; i < end; i++) { float g = std::max(gate[i], 0.0f); out[i] = g * g * up[i]; }\n"
WHOLE = START + VECTORS + TAIL
COUNTED = """for (int64_t i = begin; i < end; i += Vec::size()) {
  int64_t c = std::min<int64_t>(Vec::size(), end - i);
  auto g = maximum(Vec::loadu(gate + i, c), Vec(0.0f));
  (g * g * Vec::loadu(up + i, c)).store(out + i, c);
}"""
BLOCKS = """for (int64_t i = 8 * begin; i < 8 * end; i += 8) {
  Vec g = maximum(Vec::loadu(gate + i), Vec(0.0f));
  g *= g; g *= Vec::loadu(up + i); g.store(out + i);
}"""
DEAD_LOADS = "for (int64_t j = begin; j + 8 <= end; j += 8) { Vec::loadu(gate + j); Vec::loadu(up + j); }"

for name, mistake, body in [
    ("counted", "", threaded(COUNTED)),
    ("blocks", "", threaded(BLOCKS, 4096, "n / 8") + "int64_t i = n - n % 8, end = n;" + TAIL),
    ("no_tail", "missed_tail", threaded(START + VECTORS)),
    ("other_tail", "wrong_tail", threaded(START + VECTORS + TAIL.replace("g * g", "g"))),
    ("shared_index", "race_on_variable", "int64_t i;" + threaded("i = begin;" + VECTORS + TAIL)),
    ("from_zero", "race_on_output", threaded("int64_t i = 0;" + VECTORS + TAIL)),
    ("overrun", "reads_outside", threaded(START + VECTORS.replace("i + Vec::size() <=", "i <"))),
    ("std_max_of_vectors", "does_not_compile", threaded(WHOLE.replace("maximum", "std::max"))),
    ("dead_loads", "not_vectorised", threaded(START + DEAD_LOADS + TAIL)),
    ("grain_of_one", "grain_too_small", threaded(WHOLE, 1)),
    ("no_relu", "no_relu", threaded(WHOLE.replace("0.0f", "-1e9f"))),
]:
    source = f"void squared_gate(const float* gate, const float* up, float* out, int64_t n) {{\n{body}\n}}"
    keep("gate_source", name, mistake, lambda source=source: source)

COLUMNS = """for (int64_t c = begin; c < end; c++) {
  float s = 0;
  for (int64_t r = 0; r < rows; r++) { float v = x[r * row_stride + c * column_stride]; s += v * v; }
  out[c] = s;
}"""
ZERO = "for (int64_t c = 0; c < columns; c++) out[c] = 0;\n"
ROWS = """for (int64_t r = begin; r < end; r++) for (int64_t c = 0; c < columns; c++) {
  float v = x[r * row_stride + c * column_stride];
  out[c] += v * v;
}"""
LOCKED = f"""std::vector<float> own(columns);
{ROWS.replace("out[", "own[")}
std::lock_guard<std::mutex> held(lock);
for (int64_t c = 0; c < columns; c++) out[c] += own[c];"""
SIGNATURE = """void column_squares(const float* x, float* out, int64_t rows, int64_t columns,
                    int64_t row_stride, int64_t column_stride)"""

for name, mistake, body in [
    ("by_columns", "", threaded(COLUMNS, 16, "columns")),
    ("locked_partial_sums", "", ZERO + "std::mutex lock;" + threaded(LOCKED, 16, "rows")),
    ("lessons_grain", "grain_too_large", threaded(COLUMNS, 32768, "columns")),
    ("grain_over_no_rows", "crashes", threaded(COLUMNS, "32768 / rows", "columns")),
    ("by_rows", "race_on_output", ZERO + threaded(ROWS, 16, "rows")),
    ("never_zeroed", "unwritten", threaded(COLUMNS.replace("= s;", "+= s;"), 16, "columns")),
    (
        "no_row_stride",
        "ignores_row_stride",
        threaded(COLUMNS.replace("row_stride", "columns"), 16, "columns"),
    ),
    ("no_step", "ignores_column_stride", threaded(COLUMNS.replace("column_stride", "1"), 16, "columns")),
    ("idle_threads", "serial", threaded("", 16, "columns") + "int64_t begin = 0, end = columns;" + COLUMNS),
]:
    headers = "#include <mutex>\n#include <vector>\n" * ("mutex" in body)
    source = f"{headers}{SIGNATURE} {{\n{body}\n}}"
    keep("column_squares_source", name, mistake, lambda source=source: source)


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
    ("plain", "", guarded(plain)),
    (
        "ravel",
        "",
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
    keep("launch_gate", name, mistake, answer)


def backward(ctx, grad):
    gate, up = ctx.saved_tensors
    return 2 * gate.relu() * up * grad, gate.relu() ** 2 * grad


def save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def make(name, kernel, fake=lambda g, u: g.new_empty(g.shape), backward=backward, save=save):
    @torch.library.custom_op(name, mutates_args=())
    def op(gate: Tensor, up: Tensor) -> Tensor:
        return kernel(gate, up)

    if fake:
        op.register_fake(fake)
    if backward:
        op.register_autograd(backward, setup_context=save)
    return op


@right("register_gate")
def with_a_schema(name, kernel):
    op = torch.library.custom_op(name, kernel, mutates_args=(), schema="(Tensor a, Tensor b) -> Tensor")
    torch.library.register_fake(name, lambda a, b: torch.empty_like(a, memory_format=torch.contiguous_format))

    def needed(ctx, grad):
        (gate, up), (of_gate, of_up) = ctx.saved_tensors, ctx.needs_input_grad
        return torch.where(gate > 0, 2 * gate * up * grad, 0) if of_gate else None, op(
            gate, grad
        ) if of_up else None

    op.register_autograd(needed, setup_context=save)
    namespace, short = name.split("::")
    return getattr(getattr(torch.ops, namespace), short)


for mistake, changes in {
    "fake_strides": {"fake": lambda g, u: torch.empty_like(g)},
    "no_fake": {"fake": None},
    "fake_dtype": {"fake": lambda g, u: torch.empty(g.shape)},
    "no_backward": {"backward": None},
    "ignores_grad": {"backward": lambda ctx, grad: backward(ctx, 1)},
    "swapped": {"backward": lambda ctx, grad: backward(ctx, grad)[::-1]},
    "context_names": {"save": lambda ctx, input, out: ctx.save_for_backward(*input)},
    "saves_too_much": {
        "save": lambda ctx, inputs, output: ctx.save_for_backward(inputs[0].relu(), inputs[1])
    },
}.items():
    keep(
        "register_gate", mistake, mistake, lambda name, kernel, changes=changes: make(name, kernel, **changes)
    )


@wrong("register_gate", "kernel_is_traced")
def kernel_in_backward(name, kernel):
    return make(
        name, kernel, backward=lambda c, grad: (backward(c, grad)[0], kernel(c.saved_tensors[0], grad))
    )


@wrong("register_gate", "unused_argument")
def own_arithmetic(name, kernel):
    return make(name, lambda g, u: (g.relu() ** 2 * u).contiguous())


@right("who_catches_it")
def in_capitals():
    return {
        "a missing backward": "Both",
        "a fake that returns float16": "Opcheck",
        "a fake of empty_like(x), with x transposed": "Opcheck",
        "a fake of empty_like(x), with x contiguous": "Neither",
        "a backward of 2 * x, without grad": "Gradcheck",
        "a kernel of x ** 3, with the backward of x ** 3": "Neither",
    }


@wrong("who_catches_it", "no_backward")
def only_gradcheck_differentiates():
    return in_capitals() | {"a missing backward": "gradcheck"}


@right("occupancy")
def by_search(t, r, s):
    w = math.ceil(t / 32)
    return max(b for b in range(17) if b * w <= 48 and b * w * 32 * r <= 65536 and b * s <= 102400) * w / 48


@wrong("occupancy", "idle_threads_are_free")
def idle(t, r, s):
    w = -(-t // 32)
    return min(48 // w, 16, 65536 // (t * r), 102400 // s if s else 16) * w / 48


@wrong("occupancy", "divides_by_zero")
def zero(t, r, s):
    w = -(-t // 32)
    return min(48 // w, 16, 65536 // (w * 32 * r), 102400 // s) * w / 48


@wrong("occupancy", "ignores_warp_limit")
def clamped(t, r, s):
    w = -(-t // 32)
    return min(1.0, min(16, 65536 // (w * 32 * r), 102400 // s if s else 16) * w / 48)


@wrong("occupancy", "too_much_shared_memory")
def shared_memory_always_fits_one(threads, registers, shared):
    warps = math.ceil(threads / 32)
    by_shared = max(102_400 // shared, 1) if shared else 16
    return min(16, 48 // warps, 2048 // (warps * registers), by_shared) * warps / 48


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
