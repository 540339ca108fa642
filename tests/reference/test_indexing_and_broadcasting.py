import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers.reference import indexing_and_broadcasting as reference

shapes = st.lists(st.integers(0, 3), max_size=4).map(tuple)
sizes = st.integers(1, 6)
seeds = st.integers(0, 10**6)


@settings(max_examples=300)
@given(shapes, shapes)
def test_broadcast_shape(a, b):
    try:
        expected = torch.broadcast_shapes(a, b)
    except RuntimeError:
        with pytest.raises(ValueError):
            reference.broadcast_shape(a, b)
    else:
        assert reference.broadcast_shape(a, b) == expected


def test_each_predicted_shape_is_that_of_the_expression_as_written():
    names = {
        "torch": torch,
        "x": torch.zeros(4, 5, 6),
        "i": torch.tensor([3, 0]),
        "j": torch.tensor([1, 1, 2]),
    }
    for expression, shape in reference.indexed_shapes().items():
        assert eval(expression, names).shape == shape


@given(seeds, sizes, sizes)
def test_the_gradebook_against_loops(seed, students, tests):
    torch.manual_seed(seed)
    marks, forecast = torch.randn(students, tests), torch.randn(students, 1)
    cheated, counts = torch.rand(students) < 0.5, torch.arange(tests) % 2 == 0
    choice = torch.randint(tests, (students,))
    book, each = reference.Gradebook(marks), range(students)
    assert_close(book.above_own_mean(), torch.stack([row - row.mean() for row in marks]))
    assert_close(
        book.forecast_error(forecast), sum(abs(forecast[i, 0] - sum(marks[i])) for i in each) / students
    )
    assert_close(book.disqualify(cheated), torch.stack([marks[i] * (not cheated[i]) for i in each]))
    assert_close(book.mean_mark(counts), marks[:, ::2].mean())
    assert_close(book.mean_of_chosen(choice), sum(marks[i, choice[i]] for i in each) / students)


@given(seeds, sizes, sizes, sizes)
def test_group_means(seed, rows, features, count):
    torch.manual_seed(seed)
    values, groups = torch.randn(rows, features), torch.randint(count, (rows,))
    expected = torch.stack([values[groups == group].mean(dim=0).nan_to_num() for group in range(count)])
    assert_close(reference.group_means(values, groups, count), expected)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_reverse_padded(lengths):
    tokens = torch.arange(6 * len(lengths)).view(-1, 6)
    expected = [row[:n][::-1] + row[n:] for row, n in zip(tokens.tolist(), lengths, strict=True)]
    assert reference.reverse_padded(tokens, torch.tensor(lengths)).tolist() == expected


@given(seeds, sizes, sizes, sizes)
def test_pairwise_distances(seed, n, m, d):
    torch.manual_seed(seed)
    a, b = torch.randn(n, d).double(), torch.randn(m, d).double()
    b[0] = a[0]
    assert_close(reference.pairwise_distances(a, b), torch.cdist(a, b), atol=1e-6, rtol=1e-6)
