import einops
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers.reference import einops_and_jaxtyping as reference

sizes = st.integers(1, 5)
batches = st.lists(sizes, max_size=2)
seeds = st.integers(0, 10**6)


def test_each_predicted_shape_is_that_of_the_expression_as_written():
    names = vars(einops) | {"x": torch.zeros(2, 6, 8), "y": torch.zeros(2, 5, 8), "w": torch.zeros(8, 3)}
    for expression, shape in reference.tracked_shapes().items():
        assert eval(expression, names).shape == shape


@given(seeds, sizes, sizes, sizes, sizes)
def test_image_patches(seed, channels, rows, columns, size):
    torch.manual_seed(seed)
    images = torch.randn(2, channels, rows * size, columns * size)
    assert_close(reference.image_patches(images, size), F.unfold(images, size, stride=size).mT)


@given(seeds, sizes, sizes, sizes)
def test_heads(seed, tokens, heads, size):
    torch.manual_seed(seed)
    x = torch.randn(2, tokens, heads * size)
    split = reference.split_heads(x, heads)
    assert_close(split, torch.stack(x.chunk(heads, dim=-1), dim=1))
    assert split.data_ptr() == x.data_ptr()
    assert_close(reference.merge_heads(split.contiguous()), x)


@given(seeds, batches, sizes, sizes)
def test_attention_pool(seed, batch, tokens, width):
    torch.manual_seed(seed)
    words, query, keep = (
        torch.randn(*batch, tokens, width),
        torch.randn(width),
        torch.rand(*batch, tokens) < 0.5,
    )
    keep[..., -1] = True
    expected = F.scaled_dot_product_attention(
        query.expand(*batch, 1, width), words, words, keep[..., None, :], scale=1
    )
    assert_close(reference.attention_pool(words, query, keep), expected[..., 0, :])


@given(seeds, batches, sizes, sizes, sizes, st.data())
def test_causal_attention_gives_the_last_rows_of_pytorchs(seed, batch, keys, size, width, data):
    torch.manual_seed(seed)
    q, k, v = (torch.randn(*batch, keys, last) for last in (size, size, width))
    first = data.draw(st.integers(0, keys - 1))
    expected = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_close(reference.causal_attention(q[..., first:, :], k, v), expected[..., first:, :])
