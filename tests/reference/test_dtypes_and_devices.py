import math
import struct
from collections import namedtuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten

from helpers.reference import dtypes_and_devices as reference

Pair = namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    ("dtype", "exponent_bits"), [(torch.float16, 5), (torch.bfloat16, 8), (torch.float8_e5m2, 5)]
)
def test_decode_float_on_every_pattern(dtype, exponent_bits):
    width = torch.finfo(dtype).bits
    patterns = torch.arange(2**width).to(torch.int16 if width == 16 else torch.uint8)
    decoded = [reference.decode_float(f"{n:0{width}b}", exponent_bits) for n in range(2**width)]
    assert_close(
        torch.tensor(decoded, dtype=torch.float64),
        patterns.view(dtype).double(),
        rtol=0,
        atol=0,
        equal_nan=True,
    )


@given(st.floats(allow_nan=False))
def test_decode_float_on_pythons_own_floats(value):
    assert reference.decode_float(f"{int.from_bytes(struct.pack('>d', value)):064b}", 11) == value


def test_each_predicted_dtype_is_that_of_the_expression_as_written():
    ones = torch.ones(3)
    names = {"pixels": ones.byte(), "ids": ones.long(), "mask": ones.bool()}
    names |= {"half": ones.half(), "brain": ones.bfloat16()}
    for expression, dtype in reference.promoted_dtypes().items():
        assert eval(expression, names).dtype == dtype


@given(st.floats(0, 5))
def test_stretch_contrast_gives_the_nearest_value(gain):
    stretched = reference.stretch_contrast(torch.arange(256).byte(), gain).tolist()
    for pixel, value in enumerate(stretched):
        assert abs(value - min(max(128 + gain * (pixel - 128), 0), 255)) < 0.501


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_real_running_total_stalls_where_predicted(name):
    total = torch.zeros((), dtype=getattr(torch, name))
    for _ in range(3000):
        total += 1 / 256
    assert total == reference.million_sums()[f"a running total in {name}"]


@given(
    st.integers(0, 10**6),
    st.integers(0, 50_000),
    st.sampled_from([torch.float16, torch.bfloat16, torch.float32]),
)
def test_stable_sum(seed, length, dtype):
    x = torch.rand(length, generator=torch.Generator().manual_seed(seed)).to(dtype)
    total = reference.stable_sum(x)
    assert (total.dtype, total.shape) == (dtype, ())
    assert math.isclose(total, math.fsum(x.tolist()), rel_tol=3 * torch.finfo(dtype).eps)


leaves = st.sampled_from([torch.ones(2), torch.ones(1).double(), torch.arange(3), "name", 2.5, None])
batches = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.integers(), inner)
    ),
    max_leaves=8,
)


@given(batches)
def test_move_batch(batch):
    (before, structure), (after, new_structure) = map(
        tree_flatten, (batch, reference.move_batch(batch, "meta", torch.float16))
    )
    assert structure == new_structure
    for old, new in zip(before, after, strict=True):
        if isinstance(old, torch.Tensor):
            assert new.is_meta and new.dtype == (torch.int64 if old.dtype == torch.int64 else torch.float16)
        else:
            assert new is old
