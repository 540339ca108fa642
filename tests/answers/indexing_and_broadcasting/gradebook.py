import torch

from helpers.checks.indexing_and_broadcasting.gradebook import BUGS, BrokenGradebook
from tests.answers import right, wrong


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
