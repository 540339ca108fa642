import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers.reference import (
    start_here,
    storage_and_strides,
)
from tests.reference.shared import sizes

shapes = st.lists(st.integers(0, 4), max_size=4).map(tuple)


@given(shapes)
def test_strides_and_counts(shape):
    assert storage_and_strides.contiguous_strides(shape) == torch.empty(shape).stride()
    assert start_here.count_elements(shape) == torch.empty(shape).numel()


@given(st.lists(st.tuples(sizes, st.integers(0, 9), st.integers(-7, 7)), min_size=1, max_size=3), sizes)
def test_storage_index(axes, offset):
    shape, strides, index = zip(*axes, strict=True)
    try:
        expected = torch.arange(200).as_strided(shape, strides, offset)[index].item()
    except IndexError:
        with pytest.raises(IndexError):
            storage_and_strides.storage_index(shape, strides, offset, index)
    else:
        assert storage_and_strides.storage_index(shape, strides, offset, index) == expected


@given(sizes, sizes, sizes, st.data())
def test_views(rows, columns, step, data):
    x = torch.arange(900).view(30, 30)[2::2, 1::3].T[:rows, :columns]
    k, size = data.draw(st.integers(1 - rows, columns - 1)), data.draw(st.integers(1, columns))
    assert_close(storage_and_strides.diagonal_view(x, k), x.diagonal(k))
    assert_close(storage_and_strides.sliding_windows(x, size, step), x.unfold(-1, size, step))
