from itertools import zip_longest

import torch
from torch import Tensor


# exercise: broadcast_shape
def broadcast_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that `a` and `b` broadcast to. Raises ValueError if there is none."""
    sizes = []
    for left, right in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if left != right and 1 not in (left, right):
            raise ValueError(f"{a} and {b} do not broadcast: {left} meets {right}")
        sizes.append(right if left == 1 else left)
    return tuple(reversed(sizes))


# end exercise


# exercise: indexed_shapes
def indexed_shapes() -> dict[str, tuple[int, ...]]:
    """`x` has the shape (4, 5, 6), `i` is tensor([3, 0]), and `j` is tensor([1, 1, 2]). What comes out?"""
    return {
        "x[:, j]": (4, 3, 6),
        "x[i, i]": (2, 6),
        "x[i[:, None], j]": (2, 3, 6),
        "x[..., None, 0]": (4, 5, 1),
        "x[torch.arange(4) != 2]": (3, 5, 6),
        "x[torch.ones(4, 5) > 0]": (20, 6),
        "x.sum(dim=1) - x[:, :1, :1]": (4, 4, 6),
        "x[0].gather(1, j[:, None])": (3, 1),
    }


# end exercise


# exercise: Gradebook
class Gradebook:
    """The marks of a class: a row for each student, and a column for each test."""

    def __init__(self, marks: Tensor) -> None:
        self.marks = marks

    def above_own_mean(self) -> Tensor:
        """How far each mark is above the mean of that student's marks. The shape is that of the marks."""
        return self.marks - self.marks.mean(dim=1, keepdim=True)

    def forecast_error(self, forecast: Tensor) -> Tensor:
        """The mean absolute error of a forecast, of shape (students, 1), of each student's total."""
        return (forecast[:, 0] - self.marks.sum(dim=1)).abs().mean()

    def disqualify(self, cheated: Tensor) -> Tensor:
        """The marks, with all those of a student who cheated set to 0. `cheated` has a bool per student."""
        return torch.where(cheated[:, None], 0, self.marks)

    def mean_mark(self, counts: Tensor) -> Tensor:
        """The mean of all the marks in the tests that count. `counts` has a bool per test."""
        return self.marks[:, counts].mean()

    def mean_of_chosen(self, choice: Tensor) -> Tensor:
        """Student i chooses the test `choice[i]`. The mean of the marks that they have chosen."""
        students = torch.arange(len(self.marks))
        return self.marks[students, choice].mean()


# end exercise


# exercise: group_means
def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Row g of the result is the mean of the rows of `values` in group g, or zeros if there are none."""
    totals = values.new_zeros(count, values.shape[1]).index_add(0, groups, values)
    sizes = torch.bincount(groups, minlength=count)
    return totals / sizes.clamp(min=1)[:, None]


# end exercise


# exercise: reverse_padded
def reverse_padded(tokens: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the first `lengths[i]` entries of each row i, and leave the rest of the row where it is."""
    positions, ends = torch.arange(tokens.shape[1], device=tokens.device), lengths[:, None]
    sources = torch.where(positions < ends, ends - 1 - positions, positions)
    return tokens.gather(1, sources)


# end exercise


# exercise: pairwise_distances
def pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    """For points `a` of shape (n, d) and `b` of shape (m, d), the (n, m) table of Euclidean distances."""
    squared = (a**2).sum(dim=1, keepdim=True) + (b**2).sum(dim=1) - 2 * a @ b.T
    return squared.clamp(min=0).sqrt()


# end exercise
