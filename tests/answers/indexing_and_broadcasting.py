from functools import partial
from itertools import zip_longest

import numpy as np
import torch
import torch.nn.functional as F

from helpers.checks.indexing_and_broadcasting import BUGS, BrokenGradebook
from tests.answers import right, wrong


@right("broadcast_shape")
def broadcast_by_sets(a, b):
    n = max(len(a), len(b))
    out = []
    for sizes in zip((1,) * (n - len(a)) + a, (1,) * (n - len(b)) + b):
        (size,) = set(sizes) - {1} or {1}
        out.append(size)
    return torch.Size(out)


def _asks(name, ask):
    def answer(a, b):
        try:
            return tuple(ask(a, b))
        except RuntimeError:
            raise ValueError from None

    answer.__name__ = f"broadcast_asks_{name}"
    return answer


for name, ask in {
    "torch": torch.broadcast_shapes,
    "an_alias": partial(torch.functional.broadcast_shapes),
    "tensors": lambda a, b: (torch.zeros(a) + torch.zeros(b)).shape,
    "meta": lambda a, b: (torch.empty(a, device="meta") * torch.empty(b, device="meta")).shape,
    "broadcast_tensors": lambda a, b: torch.broadcast_tensors(torch.ones(a), torch.ones(b))[0].shape,
    "infer_size": lambda a, b: torch._C._infer_size(torch.Size(a), torch.Size(b)),
    "refs": torch._refs._broadcast_shapes,
    "numpy": np.broadcast_shapes,
    "numpy_broadcast": lambda a, b: np.broadcast(np.empty(a), np.empty(b)).shape,
    "arrays": lambda a, b: (np.ones(a) + np.ones(b)).shape,
}.items():
    wrong("broadcast_shape", "barred")(_asks(name, ask))


@wrong("broadcast_shape", "barred")
def broadcast_by_types_alone(a, b):
    return np.broadcast(np.ndarray(a), np.ndarray(b)).shape


@wrong("broadcast_shape", "wrong_exception")
def broadcast_with_assert(a, b):
    try:
        return broadcast_by_sets(a, b)
    except ValueError:
        raise AssertionError from None


@right("indexed_shapes")
def shapes_as_lists():
    return {
        "x[:, j]": [4, 3, 6],
        "x[i, i]": [2, 6],
        "x[i[:, None], j]": [2, 3, 6],
        "x[..., None, 0]": [4, 5, 1],
        "x[torch.arange(4) != 2]": [3, 5, 6],
        "x[torch.ones(4, 5) > 0]": [4 * 5, 6],
        "x.sum(dim=1) - x[:, :1, :1]": torch.Size([4, 4, 6]),
        "x[0].gather(1, j[:, None])": [3, 1],
    }


@right("Gradebook")
class GradebookByTransposes:
    def __init__(self, marks):
        self.marks = marks

    def above_own_mean(self):
        return (self.marks.T - self.marks.mean(1)).T

    def forecast_error(self, forecast):
        return (forecast - self.marks.sum(1, keepdim=True)).abs().mean()

    def disqualify(self, cheated):
        return self.marks * ~cheated.unsqueeze(1)

    def mean_mark(self, counts):
        return (self.marks * counts).sum() / counts.expand_as(self.marks).sum()

    def mean_of_chosen(self, choice):
        return self.marks.gather(1, choice[:, None]).mean()


for method, (mistake, _) in BUGS.items():
    one_bug_left = {method: vars(BrokenGradebook)[method]}
    wrong("Gradebook", mistake)(type(f"Unrepaired_{method}", (GradebookByTransposes,), one_bug_left))


@right("group_means")
def means_by_matrix_product(values, groups, count):
    members = F.one_hot(groups, count).T.to(values.dtype)
    return (members @ values / members.sum(1, keepdim=True)).nan_to_num()


@right("reverse_padded")
def reversal_by_scatter(tokens, lengths):
    place = torch.arange(tokens.shape[1]).expand_as(tokens)
    mirror = lengths.view(-1, 1) - 1 - place
    return torch.empty_like(tokens).scatter_(1, mirror.where(mirror >= 0, place), tokens)


@right("pairwise_distances")
def distances_in_double(a, b):
    x, y = a.double(), b.double()
    return ((x * x).sum(1)[:, None] - 2 * x @ y.T + (y * y).sum(1)[None]).abs().sqrt().float()


def pairs(a, b, fill=1):
    return list(zip_longest(a[::-1], b[::-1], fillvalue=fill))[::-1]


def merge(p, q, error=ValueError):
    if p != q and 1 not in (p, q):
        raise error(f"{p} meets {q}")
    return q if p == 1 else p


@right("broadcast_shape")
def shape_first(a, b):
    return tuple(merge(p, q) for p, q in pairs(a, b))


@right("broadcast_shape")
def shape_recursive(a, b):
    if not a or not b:
        return a or b
    (size,) = {a[-1], b[-1]} - {1} or {1}
    return shape_recursive(a[:-1], b[:-1]) + (size,)


@wrong("broadcast_shape", "takes_larger")
def shape_max(a, b):
    """Takes the max, so 0 against 1 gives 1."""
    shape_first(a, b)
    return tuple(max(p, q) for p, q in pairs(a, b))


@wrong("broadcast_shape", "aligns_left")
def shape_left(a, b):
    """Lines up on the left."""
    return tuple(merge(p, q) for p, q in zip_longest(a, b, fillvalue=1))


@wrong("broadcast_shape", "drops_leading")
def shape_zip(a, b):
    """zip drops the extra axes."""
    return tuple(merge(p, q) for p, q in zip(a[::-1], b[::-1]))[::-1]


@wrong("broadcast_shape", "reversed_result")
def shape_backwards(a, b):
    """Forgets to reverse the result."""
    return shape_first(a, b)[::-1]


@wrong("broadcast_shape", "wrong_type")
def shape_list(a, b):
    """Returns a list."""
    return list(shape_first(a, b))


@wrong("broadcast_shape", "wrong_exception")
def shape_runtime_error(a, b):
    """Raises RuntimeError."""
    return tuple(merge(p, q, RuntimeError) for p, q in pairs(a, b))


@wrong("broadcast_shape", "only_b_stretches")
def shape_only_b_stretches(a, b):
    """Only b may stretch."""
    if any(p != q and q != 1 for p, q in pairs(a, b)):
        raise ValueError
    return shape_first(a, b)


@wrong("broadcast_shape", "barred")
def shape_numpy(a, b):
    """Uses NumPy."""
    return np.broadcast_shapes(a, b)


@wrong("broadcast_shape", "returns_error")
def shape_returns_error(a, b):
    """Returns the ValueError instead of raising it."""
    try:
        return shape_first(a, b)
    except ValueError as error:
        return error


SHAPES = {
    "x[:, j]": (4, 3, 6),
    "x[i, i]": (2, 6),
    "x[i[:, None], j]": (2, 3, 6),
    "x[..., None, 0]": (4, 5, 1),
    "x[torch.arange(4) != 2]": (3, 5, 6),
    "x[torch.ones(4, 5) > 0]": (20, 6),
    "x.sum(dim=1) - x[:, :1, :1]": (4, 4, 6),
    "x[0].gather(1, j[:, None])": (3, 1),
}


@right("indexed_shapes")
def predict_first():
    return dict(SHAPES)


@right("indexed_shapes")
def predict_sizes():
    return {key: torch.Size(shape) for key, shape in SHAPES.items()}


@wrong("indexed_shapes", "indices_pair_up")
def predict_block():
    """Two index tensors make a block."""
    return SHAPES | {"x[i, i]": (2, 2, 6)}


@wrong("indexed_shapes", "gather_shape")
def predict_gather_broadcasts():
    """gather keeps the rows of x."""
    return SHAPES | {"x[0].gather(1, j[:, None])": (5, 1)}


@wrong("indexed_shapes", "new_axis")
def predict_several():
    """A mask keeps the shape, sum keeps its axis, 0 eats the None."""
    return SHAPES | {
        "x[torch.ones(4, 5) > 0]": (4, 5, 6),
        "x.sum(dim=1) - x[:, :1, :1]": (4, 1, 6),
        "x[..., None, 0]": (4, 5, 6),
    }


@right("Gradebook")
class BookFirst:
    def __init__(self, marks):
        self.marks = marks

    def above_own_mean(self):
        return self.marks - self.marks.mean(dim=1, keepdim=True)

    def forecast_error(self, forecast):
        return (forecast.squeeze(1) - self.marks.sum(dim=1)).abs().mean()

    def disqualify(self, cheated):
        return torch.where(cheated[:, None], 0, self.marks)

    def mean_mark(self, counts):
        return self.marks[:, counts].mean()

    def mean_of_chosen(self, choice):
        return self.marks[torch.arange(len(self.marks)), choice].mean()


@right("Gradebook")
class BookOther(BookFirst):
    def above_own_mean(self):
        return torch.stack([row - row.mean() for row in self.marks])

    def disqualify(self, cheated):
        return (self.marks.T * ~cheated).T

    def mean_mark(self, counts):
        return (self.marks * counts).sum() / (counts.sum() * len(self.marks))

    def mean_of_chosen(self, choice):
        return self.marks.gather(1, choice[:, None]).mean()


@wrong("Gradebook", "mean_of_each_test")
class BookDimZero(BookFirst):
    """Subtracts the mean of each test."""

    def above_own_mean(self):
        return self.marks - self.marks.mean(dim=0)


@wrong("Gradebook", "changed_input")
class BookInPlace(BookFirst):
    """Changes the marks."""

    def disqualify(self, cheated):
        self.marks[cheated] = 0
        return self.marks


@wrong("Gradebook", "zeros_left_out")
class BookNonzero(BookFirst):
    """Leaves out marks of 0."""

    def mean_mark(self, counts):
        kept = self.marks * counts
        return kept[kept != 0].mean()


@wrong("Gradebook", "divides_by_all_marks")
class BookAllTests(BookFirst):
    """Divides by all marks."""

    def mean_mark(self, counts):
        return (self.marks * counts).mean()


@wrong("Gradebook", "wrong_shape")
class BookPerStudent(BookFirst):
    """Returns a mean per student."""

    def mean_mark(self, counts):
        return (self.marks * counts).sum(dim=1) / counts.sum()


@wrong("Gradebook", "mask_picks_students")
class BookCountsRows(BookFirst):
    """The mask picks students, not tests."""

    def mean_mark(self, counts):
        return self.marks[counts].mean()


@wrong("Gradebook", "indices_make_a_table")
class BookColon(BookFirst):
    """[:, choice] takes all pairs."""

    def mean_of_chosen(self, choice):
        return self.marks[:, choice].mean()


@wrong("Gradebook", "only_first_student")
class BookGatherRow(BookFirst):
    """The gather index is a row, so only student 0 is read."""

    def mean_of_chosen(self, choice):
        return self.marks.gather(1, choice[None]).mean()


@wrong("Gradebook", "column_minus_vector")
class BookBothFixes(BookFirst):
    """Both squeezes and keeps the dim, so it is still all pairs."""

    def forecast_error(self, forecast):
        return (forecast.squeeze(1) - self.marks.sum(dim=1, keepdim=True)).abs().mean()


@wrong("Gradebook", "changed_input")
class BookSqueezeInPlace(BookFirst):
    """squeeze_ changes the shape of the caller's forecast."""

    def forecast_error(self, forecast):
        return (forecast.squeeze_(1) - self.marks.sum(dim=1)).abs().mean()


def totals(values, groups, count):
    return values.new_zeros(count, values.shape[1]).index_add(0, groups, values)


def sizes(groups, count):
    return torch.bincount(groups, minlength=count)[:, None]


@right("group_means")
def means_first(values, groups, count):
    return totals(values, groups, count) / sizes(groups, count).clamp(min=1)


@right("group_means")
def means_matmul(values, groups, count):
    member = (torch.arange(count)[:, None] == groups).to(values.dtype)
    return (member @ values / member.sum(1, keepdim=True)).nan_to_num()


@right("group_means")
def means_scatter_reduce(values, groups, count):
    blank, index = values.new_zeros(count, values.shape[1]), groups[:, None].expand_as(values)
    return blank.scatter_reduce(0, index, values, "mean", include_self=False)


@wrong("group_means", "empty_is_nan")
def means_nan(values, groups, count):
    """0/0 for an empty group."""
    return totals(values, groups, count) / sizes(groups, count)


@wrong("group_means", "repeats_overwrite")
def means_plus_equals(values, groups, count):
    """+= does not add up repeats."""
    total = values.new_zeros(count, values.shape[1])
    total[groups] += values
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "not_divided")
def means_counts_plus_equals(values, groups, count):
    """+= does not count repeats."""
    n = values.new_zeros(count, 1)
    n[groups] += 1
    return totals(values, groups, count) / n.clamp(min=1)


@wrong("group_means", "counts_meet_columns")
def means_no_column(values, groups, count):
    """The counts are a vector."""
    return totals(values, groups, count) / sizes(groups, count)[:, 0].clamp(min=1)


@wrong("group_means", "last_groups_empty")
def means_no_minlength(values, groups, count):
    """No minlength."""
    return totals(values, groups, count) / groups.bincount().clamp(min=1)[:, None]


@wrong("group_means", "all_zeros")
def means_discarded(values, groups, count):
    """Drops the result of index_add (no underscore)."""
    total = values.new_zeros(count, values.shape[1])
    total.index_add(0, groups, values)
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "first_column_only")
def means_scatter_narrow(values, groups, count):
    """Expects scatter_add's index to broadcast."""
    total = values.new_zeros(count, values.shape[1]).scatter_add(0, groups[:, None], values)
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "full_precision")
def means_float32_inside(values, groups, count):
    """Computes in float32 and converts back."""
    return means_first(values.float(), groups, count).to(values.dtype)


@wrong("group_means", "full_precision")
def means_epsilon(values, groups, count):
    """Adds an epsilon to the counts."""
    return totals(values, groups, count) / (sizes(groups, count) + 1e-6)


@wrong("group_means", "loops")
def means_loop(values, groups, count):
    """Loops over the groups."""
    return torch.stack([values[groups == g].mean(0).nan_to_num() for g in range(count)])


def places(tokens, lengths):
    return torch.arange(tokens.shape[1]), lengths[:, None]


@right("reverse_padded")
def reverse_first(tokens, lengths):
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p < n, n - 1 - p, p))


@right("reverse_padded")
def reverse_masks(tokens, lengths):
    p, n = places(tokens, lengths)
    out = tokens.clone()
    out[p < n] = tokens.flip(1)[(p < n).flip(1)]
    return out


@right("reverse_padded")
def reverse_sort(tokens, lengths):
    p, n = places(tokens, lengths)
    return tokens[torch.arange(len(tokens))[:, None], torch.where(p < n, -p, p).argsort(1)]


@wrong("reverse_padded", "flips_whole_row")
def reverse_flip(tokens, lengths):
    """Flips whole rows."""
    return tokens.flip(1)


@wrong("reverse_padded", "padding_zeroed")
def reverse_zero_padding(tokens, lengths):
    """Writes zeros for padding."""
    p, n = places(tokens, lengths)
    return reverse_first(tokens, lengths) * (p < n)


@wrong("reverse_padded", "starts_at_length")
def reverse_off_by_one(tokens, lengths):
    """n - p, not n - 1 - p."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p < n, n - p, p))


@wrong("reverse_padded", "negative_column")
def reverse_less_equal(tokens, lengths):
    """<= in the mask."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p <= n, n - 1 - p, p))


@wrong("reverse_padded", "negative_column")
def reverse_where_late(tokens, lengths):
    """Gathers with negative indices before the where."""
    p, n = places(tokens, lengths)
    return torch.where(p < n, tokens.gather(1, n - 1 - p), tokens)


@wrong("reverse_padded", "padding_reversed")
def reverse_modulo(tokens, lengths):
    """Reverses the padding too."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, (n - 1 - p) % tokens.shape[1])


@wrong("reverse_padded", "changed_input")
def reverse_in_place(tokens, lengths):
    """Changes tokens."""
    return tokens.copy_(reverse_first(tokens, lengths))


@wrong("reverse_padded", "loops")
def reverse_loop(tokens, lengths):
    """Loops."""
    return torch.stack([torch.cat([t[:n].flip(0), t[n:]]) for t, n in zip(tokens, lengths)])


def squared(a, b):
    return (a**2).sum(1, keepdim=True) + (b**2).sum(1) - 2 * a @ b.T


@right("pairwise_distances")
def distance_first(a, b):
    return squared(a, b).clamp(min=0).sqrt()


@right("pairwise_distances")
def distance_double(a, b):
    return squared(a.double(), b.double()).abs().sqrt().float()


@right("pairwise_distances")
def distance_einsum(a, b):
    aa, bb = torch.einsum("ik,ik->i", a, a), torch.einsum("jk,jk->j", b, b)
    return torch.addmm(aa[:, None] + bb, a, b.T, alpha=-2).sqrt().nan_to_num()


@wrong("pairwise_distances", "root_of_negative")
def distance_nan(a, b):
    """No clamp."""
    return squared(a, b).sqrt()


@wrong("pairwise_distances", "root_of_negative")
def distance_clamp_late(a, b):
    """Clamps after the root."""
    return squared(a, b).sqrt().clamp(min=0)


@wrong("pairwise_distances", "no_root")
def distance_no_root(a, b):
    """No root."""
    return squared(a, b).clamp(min=0)


@wrong("pairwise_distances", "huge_intermediate")
def distance_cube(a, b):
    """Makes (n, m, d)."""
    return (a[:, None] - b).norm(dim=-1)


@wrong("pairwise_distances", "product_once")
def distance_no_two(a, b):
    """Forgets the 2."""
    return (squared(a, b) + a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "lengths_not_squared")
def distance_norm_unsquared(a, b):
    """Uses lengths, not squared lengths."""
    return (a.norm(dim=1)[:, None] + b.norm(dim=1) - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "both_lengths_in_a_row")
def distance_no_keepdim(a, b):
    """a's squares are a vector."""
    return ((a**2).sum(1) + (b**2).sum(1) - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "table_within_one_side")
def distance_gram(a, b):
    """Takes the diagonal of an (n, n) table: too much memory."""
    return ((a @ a.T).diag()[:, None] + (b @ b.T).diag() - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "barred")
def distance_cdist(a, b):
    """Uses cdist."""
    return torch.cdist(a, b)


@wrong("pairwise_distances", "loops")
def distance_loop(a, b):
    """Loops over a."""
    return torch.stack([(row - b).norm(dim=1) for row in a])


@wrong("Gradebook", "changed_input")
class ForgetsTheCheatsForGood:
    def __init__(self, marks):
        self.marks = marks

    def above_own_mean(self):
        return self.marks - self.marks.mean(1, keepdim=True)

    def forecast_error(self, forecast):
        return (forecast[:, 0] - self.marks.sum(1)).abs().mean()

    def mean_mark(self, counts):
        return self.marks[:, counts].mean()

    def mean_of_chosen(self, choice):
        return self.marks.gather(1, choice[:, None]).mean()

    def disqualify(self, cheated):
        self.marks = torch.where(cheated[:, None], 0, self.marks)
        return self.marks


@wrong("reverse_padded", "any_tokens")
def marks_padding_with_minus_one(tokens, lengths):
    sources = lengths[:, None] - 1 - torch.arange(tokens.shape[1])
    flipped = tokens.gather(1, sources.clamp(min=0)).masked_fill(sources < 0, -1)
    return torch.where(flipped < 0, tokens, flipped)


@wrong("group_means", "sizes_of_one")
def squeezes_the_means(values, groups, count):
    members = F.one_hot(groups, count).T.to(values.dtype)
    return (members[:, None] @ values).squeeze() / members.sum(1, keepdim=True).clamp(min=1)


@wrong("reverse_padded", "any_tokens")
def permutes_in_float64(tokens, lengths):
    places, ends = torch.arange(tokens.shape[1]), lengths[:, None]
    moves = F.one_hot(torch.where(places < ends, ends - 1 - places, places), len(places))
    return (moves.double() @ tokens.double()[..., None])[..., 0].long()


@wrong("pairwise_distances", "same_points")
def floor_grows_with_length(a, b):
    lengths = (a**2).sum(1, keepdim=True) + (b**2).sum(1)
    return torch.maximum(lengths - 2 * a @ b.T, 1e-4 * lengths).sqrt()


@right("pairwise_distances")
@torch.inference_mode()
def distances_in_float64(a, b):
    a, b = a.double(), b.double()
    return (
        torch.addmm(a.square().sum(1)[:, None] + b.square().sum(1), a, b.T, alpha=-2).relu_().sqrt_().float()
    )
