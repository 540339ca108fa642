import torch

from tests.answers import right, wrong


@right("tracked_shapes")
def shapes_worked_out():
    return {
        "x @ y.mT @ y @ w": [2, 6, 3],
        "x[:, None] @ y.mT": [2, 2, 6, 5],
        "rearrange(x, 'b (r c) d -> (b c) d r', r=2)": [2 * 3, 8, 2],
        "reduce(x, 'b (t 3) d -> d t 1', 'max')": [8, 6 // 3, 1],
        "repeat(w, 'd k -> 4 k (d 2)')": [4, 3, 8 * 2],
        "einsum(x, y, 'b s d, c t d -> t b')": [5, 2],
        "einsum(x, w, '... d, d k -> k ...')": [3, 2, 6],
    }


SHAPES = {
    "x @ y.mT @ y @ w": (2, 6, 3),
    "x[:, None] @ y.mT": (2, 2, 6, 5),
    "rearrange(x, 'b (r c) d -> (b c) d r', r=2)": (6, 8, 2),
    "reduce(x, 'b (t 3) d -> d t 1', 'max')": (8, 2, 1),
    "repeat(w, 'd k -> 4 k (d 2)')": (4, 3, 16),
    "einsum(x, y, 'b s d, c t d -> t b')": (5, 2),
    "einsum(x, w, '... d, d k -> k ...')": (3, 2, 6),
}
K = list(SHAPES)


@right("tracked_shapes")
def shapes_first():
    return dict(SHAPES)


@right("tracked_shapes")
def shapes_sizes():
    return {k: torch.Size(v) for k, v in reversed(SHAPES.items())}


@wrong("tracked_shapes", "batch_axes_broadcast")
def shapes_no_broadcast():
    """Does not broadcast the new axis against y's batch."""
    return SHAPES | {K[1]: (2, 1, 6, 5)}


@wrong("tracked_shapes", "split_then_merge")
def shapes_t_is_three():
    """Takes the 3 for t, and swaps r with c."""
    return SHAPES | {K[3]: (8, 3, 1), K[2]: (4, 8, 3)}


@wrong("tracked_shapes", "unanswered")
def shapes_one_left():
    """Leaves one blank."""
    return SHAPES | {K[6]: ...}
