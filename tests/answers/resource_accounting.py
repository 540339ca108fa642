import math
from fractions import Fraction

import numpy as np
from torch import nn

from helpers.gpt import GPT
from tests.answers import right, wrong


@right("gpt_parameter_count")
def count_first(vocab, context, width, hidden, layers, tied):
    block = 4 * (width * width + width) + 2 * width * hidden + hidden + width + 4 * width
    return layers * block + (vocab + context + 2) * width + (0 if tied else vocab * width)


@right("gpt_parameter_count")
def count_shapes(vocab, context, width, hidden, layers, tied):
    block = [(width + 1, width)] * 4 + [(width + 1, hidden), (hidden + 1, width), (2, width), (2, width)]
    shapes = block * layers + [(vocab, width)] * (2 - tied) + [(context, width), (2, width)]
    return sum(map(math.prod, shapes))


def count(v, c, w, h, n, t):
    return n * (4 * w * w + 2 * w * h + h + 9 * w) + (v * (2 - t) + c + 2) * w


@wrong("gpt_parameter_count", "other_mlp")
def count_lesson(vocab, context, width, hidden, layers, tied):
    """Assumes hidden = 4 * width."""
    return count(vocab, context, width, 4 * width, layers, tied)


@wrong("gpt_parameter_count", "tied_head")
def count_no_tie(vocab, context, width, hidden, layers, tied):
    """Ignores tied."""
    return count(vocab, context, width, hidden, layers, False)


@wrong("gpt_parameter_count", "tied_swapped")
def count_tie_flipped(vocab, context, width, hidden, layers, tied):
    """Adds the head only when tied."""
    return count(vocab, context, width, hidden, layers, not tied)


@wrong("gpt_parameter_count", "head_bias")
def count_head_bias(vocab, context, width, hidden, layers, tied):
    """Gives the head a bias."""
    return count(vocab, context, width, hidden, layers, tied) + vocab


@wrong("gpt_parameter_count", "no_final_norm")
def count_no_last_norm(vocab, context, width, hidden, layers, tied):
    """Forgets the last norm."""
    return count(vocab, context, width, hidden, layers, tied) - 2 * width


@wrong("gpt_parameter_count", "other_mlp")
def count_13_width(vocab, context, width, hidden, layers, tied):
    """Keeps the lesson's 13 * width for biases, though up's bias is hidden wide."""
    return count(vocab, context, width, hidden, layers, tied) + layers * (4 * width - hidden)


@wrong("gpt_parameter_count", "no_norm_biases")
def count_norm_no_bias(vocab, context, width, hidden, layers, tied):
    """Counts only width per LayerNorm."""
    return count(vocab, context, width, hidden, layers, tied) - (2 * layers + 1) * width


@wrong("gpt_parameter_count", "no_positions")
def count_no_positions(vocab, context, width, hidden, layers, tied):
    """Forgets the position table."""
    return count(vocab, 0, width, hidden, layers, tied)


@wrong("gpt_parameter_count", "returns_float")
def count_float(vocab, context, width, hidden, layers, tied):
    """Returns a float."""
    return float(count(vocab, context, width, hidden, layers, tied))


@wrong("gpt_parameter_count", "barred")
def count_numpy(vocab, context, width, hidden, layers, tied):
    """Uses NumPy."""
    return int(np.sum([count(vocab, context, width, hidden, layers, tied)]))


@wrong("gpt_parameter_count", "barred")
def count_builds(vocab, context, width, hidden, layers, tied):
    """Builds the model."""
    m = GPT(vocab, context, width, 1, layers)
    for b in m.blocks:
        b.up, b.down = nn.Linear(width, hidden), nn.Linear(hidden, width)
    return sum(p.numel() for p in m.parameters()) - tied * vocab * width


KEYS = [
    "all layers train",
    "only the last trains",
    "only the first trains",
    "only the third trains",
    "none trains, but the input needs a gradient",
    "the first two are frozen",
]


@right("products_in_a_step")
def products_first():
    return dict(zip(KEYS, [14, 6, 10, 8, 10, 10]))


@right("products_in_a_step")
def products_rule():
    cases = [[1, 2, 3, 4, 5], [5], [1], [3], [], [3, 4, 5]]
    return {k: 5 + len(c) + 5 - min(c, default=0) for k, c in zip(KEYS, cases)}


@wrong("products_in_a_step", "all_train")
def products_extra_input():
    """The earliest trained layer also passes a gradient on."""
    return dict(zip(KEYS, [15, 7, 11, 9, 10, 11]))


@wrong("products_in_a_step", "first_trains")
def products_frozen_free():
    """Frozen layers do nothing in backward."""
    return dict(zip(KEYS, [14, 6, 6, 6, 5, 10]))


@wrong("products_in_a_step")
def products_backward_only():
    """Leaves out the forward pass."""
    return dict(zip(KEYS, [9, 1, 5, 3, 5, 5]))


def parts(b, t, v, w, h):
    return 2 * b * t * (4 * w * w + 2 * w * h), 4 * b * t * t * w, 2 * b * t * v * w


@right("gpt_step_flops")
def flops_first(batch, length, vocab, width, hidden, layers, frozen=0):
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a) * (frozen + 3 * (layers - frozen)) + 3 * head


@right("gpt_step_flops")
def flops_loop(batch, length, vocab, width, hidden, layers, frozen=0):
    total = 6 * batch * length * width * vocab
    for i in range(layers):
        for k, n in [(width, width)] * 4 + [(width, hidden)] * 2 + [(width, length)] * 2:
            total += 2 * batch * length * k * n * (1 if i < frozen else 3)
    return total


@wrong("gpt_step_flops", "no_attention")
def flops_no_attention(batch, length, vocab, width, hidden, layers, frozen=0):
    """Omits attention's products."""
    m, _, head = parts(batch, length, vocab, width, hidden)
    return m * (3 * layers - 2 * frozen) + 3 * head


@wrong("gpt_step_flops", "half_attention")
def flops_half_attention(batch, length, vocab, width, hidden, layers, frozen=0):
    """Halves attention for the mask."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a // 2) * (3 * layers - 2 * frozen) + 3 * head


@wrong("gpt_step_flops", "frozen_blocks")
def flops_ignores_frozen(batch, length, vocab, width, hidden, layers, frozen=0):
    """Ignores frozen."""
    return flops_first(batch, length, vocab, width, hidden, layers)


@wrong("gpt_step_flops", "frozen_pass_gradients")
def flops_frozen_pass_on(batch, length, vocab, width, hidden, layers, frozen=0):
    """Frozen blocks still pass gradients back."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a) * (3 * layers - frozen) + 3 * head


@wrong("gpt_step_flops", "frozen_are_free")
def flops_frozen_free(batch, length, vocab, width, hidden, layers, frozen=0):
    """Frozen blocks cost nothing, even forward."""
    return flops_first(batch, length, vocab, width, hidden, layers - frozen)


@wrong("gpt_step_flops", "skips_first_gradient")
def flops_skips_qkv(batch, length, vocab, width, hidden, layers, frozen=0):
    """Thinks the first trained q, k, v (or head) need no input gradient; the norm before them trains."""
    saved = 0 if not frozen else 2 * batch * length * width * (3 * width if frozen < layers else vocab)
    return flops_first(batch, length, vocab, width, hidden, layers, frozen) - saved


@wrong("gpt_step_flops", "frozen_blocks")
def flops_attention_never_frozen(batch, length, vocab, width, hidden, layers, frozen=0):
    """Applies freezing to the matrices only, not attention."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return m * (3 * layers - 2 * frozen) + 3 * layers * a + 3 * head


@wrong("gpt_step_flops", "no_head")
def flops_no_head(batch, length, vocab, width, hidden, layers, frozen=0):
    """Omits the head."""
    return flops_first(batch, length, 0, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "batched")
def flops_tokens_squared(batch, length, vocab, width, hidden, layers, frozen=0):
    """Attention spans batch * length tokens."""
    return flops_first(1, batch * length, vocab, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "batched")
def flops_no_batch(batch, length, vocab, width, hidden, layers, frozen=0):
    """Forgets the batch."""
    return flops_first(1, length, vocab, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "other_hidden")
def flops_4_width(batch, length, vocab, width, hidden, layers, frozen=0):
    """Assumes hidden = 4 * width."""
    return flops_first(batch, length, vocab, width, 4 * width, layers, frozen)


@right("run_mfu")
def mfu_first(parameters, steps, devices, sheet_tflops, sparse):
    peak = sheet_tflops * 1e12 * devices / (2 if sparse else 1)
    return 6 * parameters * sum(t for t, _ in steps) / sum(s for _, s in steps) / peak


@right("run_mfu")
def mfu_weighted(parameters, steps, devices, sheet_tflops, sparse):
    tokens, seconds = np.array(steps).T
    rate = np.average(tokens / seconds, weights=seconds)
    return 6e-12 * (1 + sparse) * parameters * rate / devices / sheet_tflops


@wrong("run_mfu", "stalled_step")
def mfu_mean_of_rates(parameters, steps, devices, sheet_tflops, sparse):
    """Still averages the steps' rates."""
    return sum(mfu_first(parameters, [s], devices, sheet_tflops, sparse) for s in steps) / len(steps)


@wrong("run_mfu", "forward_flops")
def mfu_two(parameters, steps, devices, sheet_tflops, sparse):
    """Still 2ND."""
    return mfu_first(parameters, steps, devices, sheet_tflops, sparse) / 3


@wrong("run_mfu", "several_devices")
def mfu_one_device(parameters, steps, devices, sheet_tflops, sparse):
    """Ignores devices."""
    return mfu_first(parameters, steps, 1, sheet_tflops, sparse)


@wrong("run_mfu", "always_halves")
def mfu_always_half(parameters, steps, devices, sheet_tflops, sparse):
    """Halves the peak even if dense."""
    return mfu_first(parameters, steps, devices, sheet_tflops, True)


@wrong("run_mfu", "sparse_sheet")
def mfu_doubles(parameters, steps, devices, sheet_tflops, sparse):
    """Doubles the sparse peak."""
    return mfu_first(parameters, steps, devices, sheet_tflops * (1 + sparse), False)


@wrong("run_mfu", "percent")
def mfu_percent(parameters, steps, devices, sheet_tflops, sparse):
    """Returns per cent."""
    return 100 * mfu_first(parameters, steps, devices, sheet_tflops, sparse)


@wrong("run_mfu", "floors_peak")
def mfu_floor_half(parameters, steps, devices, sheet_tflops, sparse):
    """Halves the sheet figure with //."""
    return mfu_first(parameters, steps, devices, sheet_tflops // 2 if sparse else sheet_tflops, False)


@wrong("run_mfu", "sparse_sheet")
def mfu_two_left(parameters, steps, devices, sheet_tflops, sparse):
    """Repairs only the 6 and the devices: sparse and the mean of rates are left."""
    return mfu_mean_of_rates(parameters, steps, devices, sheet_tflops, False)


def need(p, t, days, peak, mfu, memory):
    return 6 * p * t / (days * 86400 * peak * mfu), 16 * p / memory


@right("devices_needed")
def devices_first(parameters, tokens, days, peak, mfu, memory):
    return math.ceil(max(need(parameters, tokens, days, peak, mfu, memory)))


@right("devices_needed")
def devices_search(parameters, tokens, days, peak, mfu, memory):
    n = 1
    while 6 * parameters * tokens / (n * peak * mfu) / 86400 > days or 16 * parameters / n > memory:
        n += 1
    return n


@right("devices_needed")
def devices_exact(parameters, tokens, days, peak, mfu, memory):
    return max(map(math.ceil, need(*map(Fraction, (parameters, tokens, days, peak, mfu, memory)))))


@wrong("devices_needed", "rounds_to_nearest")
def devices_round(parameters, tokens, days, peak, mfu, memory):
    """Rounds to nearest."""
    return round(max(need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "exact_fit")
def devices_plus_one(parameters, tokens, days, peak, mfu, memory):
    """int(x) + 1 overshoots an exact fit."""
    return int(max(need(parameters, tokens, days, peak, mfu, memory))) + 1


@wrong("devices_needed", "memory_limit")
def devices_time_only(parameters, tokens, days, peak, mfu, memory):
    """Ignores memory."""
    return math.ceil(need(parameters, tokens, days, peak, mfu, memory)[0])


@wrong("devices_needed", "memory_limit")
def devices_12_bytes(parameters, tokens, days, peak, mfu, memory):
    """12 bytes a parameter: no gradients."""
    return devices_first(parameters, tokens, days, peak, mfu, memory * 16 / 12)


@wrong("devices_needed", "ignores_mfu")
def devices_no_mfu(parameters, tokens, days, peak, mfu, memory):
    """Ignores mfu."""
    return devices_first(parameters, tokens, days, peak, 1, memory)


@wrong("devices_needed", "hours")
def devices_hours(parameters, tokens, days, peak, mfu, memory):
    """A day of 3600 seconds."""
    return devices_first(parameters, tokens, days / 24, peak, mfu, memory)


@wrong("devices_needed", "smaller_demand")
def devices_min(parameters, tokens, days, peak, mfu, memory):
    """Takes min of the demands."""
    return math.ceil(min(need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "adds_rounded_demands")
def devices_sum(parameters, tokens, days, peak, mfu, memory):
    """Adds the demands."""
    return sum(map(math.ceil, need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "returns_float")
def devices_float(parameters, tokens, days, peak, mfu, memory):
    """Returns a float from ceil-division."""
    return -(-max(need(parameters, tokens, days, peak, mfu, memory)) // 1)


def acts(t, v, w, h, n, logits=3):
    return 4 * t * (n * (8 * w + 2 * h) + 2 * w + logits * v)


@right("gpt_peak_bytes")
def peak_first(parameters, tokens, vocab, width, hidden, layers, states):
    held = 4 * parameters * (1 + states)
    return held + max(acts(tokens, vocab, width, hidden, layers), 4 * parameters)


@right("gpt_peak_bytes")
def peak_timeline(parameters, tokens, vocab, width, hidden, layers, states):
    live = parameters * (1 + states) + tokens * (layers * (8 * width + 2 * hidden) + 2 * width)
    moments = [live + 3 * vocab * tokens, live + tokens * hidden, parameters * (2 + states)]
    return 4.0 * max(moments)


@wrong("gpt_peak_bytes", "adds_both_ends")
def peak_adds(parameters, tokens, vocab, width, hidden, layers, states):
    """Adds gradients and activations."""
    return 4 * parameters * (2 + states) + acts(tokens, vocab, width, hidden, layers)


@wrong("gpt_peak_bytes", "no_gradients")
def peak_begin_only(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores the end of backward."""
    return 4 * parameters * (1 + states) + acts(tokens, vocab, width, hidden, layers)


@wrong("gpt_peak_bytes", "no_state")
def peak_adam_always(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores states."""
    return peak_first(parameters, tokens, vocab, width, hidden, layers, 2)


@wrong("gpt_peak_bytes", "narrow_mlp")
def peak_16_width(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores hidden."""
    return peak_first(parameters, tokens, vocab, width, 4 * width, layers, states)


@wrong("gpt_peak_bytes", "large_vocabulary")
def peak_one_logits(parameters, tokens, vocab, width, hidden, layers, states):
    """Counts the logits once, as the summary table says."""
    a = acts(tokens, vocab, width, hidden, layers, 1)
    return 4 * parameters * (1 + states) + max(a, 4 * parameters)


@wrong("gpt_peak_bytes", "counts_numbers")
def peak_numbers(parameters, tokens, vocab, width, hidden, layers, states):
    """Returns numbers, not bytes."""
    return peak_first(parameters, tokens, vocab, width, hidden, layers, states) / 4


@wrong("gpt_peak_bytes", "one_hidden")
def peak_one_hidden(parameters, tokens, vocab, width, hidden, layers, states):
    """Counts one hidden-wide tensor per block."""
    return peak_first(parameters, tokens, vocab, width, hidden / 2, layers, states)


@wrong("gpt_peak_bytes", "one_block")
def peak_one_block(parameters, tokens, vocab, width, hidden, layers, states):
    """Forgets layers."""
    return peak_first(parameters, tokens, vocab, width, hidden, 1, states)


@wrong("gpt_peak_bytes", "no_state")
def peak_end_16(parameters, tokens, vocab, width, hidden, layers, states):
    """Adapts the 12 to states but leaves the 16."""
    return max(4 * parameters * (1 + states) + acts(tokens, vocab, width, hidden, layers), 16 * parameters)


@wrong("gpt_peak_bytes", "no_state")
def peak_begin_12(parameters, tokens, vocab, width, hidden, layers, states):
    """Adapts the 16 to states but leaves the 12."""
    return max(12 * parameters + acts(tokens, vocab, width, hidden, layers), 4 * parameters * (2 + states))


@right("gpt_peak_bytes")
def peak_without_the_last_norm(parameters, tokens, vocab, width, hidden, layers, states):
    activations = 4 * tokens * (layers * (8 * width + 2 * hidden) + 3 * vocab)
    return 4 * parameters * (states + 1) + max(activations, 4 * parameters)


@wrong("gpt_parameter_count", "only_matrices")
def matrices_alone(vocab, context, width, hidden, layers, tied):
    return (
        (vocab + context) * width
        + layers * (4 * width**2 + 2 * width * hidden)
        + (0 if tied else vocab * width)
    )


@wrong("devices_needed", "exact_deadline")
def one_more_for_the_deadline(parameters, tokens, days, peak, mfu, memory):
    for_time = 6 * parameters * tokens / (peak * mfu * days * 86400)
    for_memory = 16 * parameters / memory
    return max(int(for_time) + 1, math.ceil(for_memory))
