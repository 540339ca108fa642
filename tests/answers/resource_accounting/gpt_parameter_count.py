import math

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


@wrong("gpt_parameter_count", "only_matrices")
def matrices_alone(vocab, context, width, hidden, layers, tied):
    return (
        (vocab + context) * width
        + layers * (4 * width**2 + 2 * width * hidden)
        + (0 if tied else vocab * width)
    )
