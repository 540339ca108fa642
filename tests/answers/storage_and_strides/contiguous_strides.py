import itertools
import math
import operator

import torch

from tests.answers import right, wrong


@right("contiguous_strides")
def strides_running_product(shape):
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(reversed(strides))


@right("contiguous_strides")
def strides_product_of_each_suffix(shape):
    return tuple(math.prod(n for n in shape[i + 1 :] if n) for i in range(len(shape)))


@wrong("contiguous_strides", "zero_stride")
def strides_multiply_by_zero_size(shape):
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


@wrong("contiguous_strides", "scalar_has_stride")
def strides_give_one_for_no_axes(shape):
    strides = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * max(size, 1))
    return tuple(strides)


@wrong("contiguous_strides", "clamps_product")
def strides_clamp_product_instead_of_size(shape):
    return tuple(max(1, math.prod(shape[i + 1 :])) for i in range(len(shape)))


@wrong("contiguous_strides", "reversed_order")
def strides_left_reversed(shape):
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(strides)


@wrong("contiguous_strides", "includes_own_size")
def strides_include_own_size(shape):
    return tuple(math.prod(max(n, 1) for n in shape[i:]) for i in range(len(shape)))


@wrong("contiguous_strides", "huge_shape")
def strides_lose_precision_in_float_division(shape):
    left, strides = math.prod(max(n, 1) for n in shape), []
    for size in shape:
        left /= max(size, 1)
        strides.append(int(left))
    return tuple(strides)


@wrong("contiguous_strides", "wrong_type")
def strides_returned_as_list(shape):
    return [math.prod(max(n, 1) for n in shape[i + 1 :]) for i in range(len(shape))]


@wrong("contiguous_strides", "looks_up_by_size")
def strides_find_axis_by_its_size(shape):
    return tuple(math.prod(max(n, 1) for n in shape[shape.index(size) + 1 :]) for size in shape)


@wrong("contiguous_strides", "size_one_gets_zero")
def strides_zero_for_size_one(shape):
    return tuple(
        0 if size == 1 else math.prod(max(n, 1) for n in shape[i + 1 :]) for i, size in enumerate(shape)
    )


@wrong("contiguous_strides", "barred")
def strides_ask_a_meta_tensor(shape):
    return torch.empty(shape, device="meta").stride()


@wrong("contiguous_strides", "wrong_end")
def strides_accumulate_the_leading_sizes(shape):
    sizes = [max(n, 1) for n in shape]
    return tuple(itertools.accumulate(sizes, operator.mul, initial=1))[:-1][::-1]


@right("contiguous_strides")
def strides_with_local_named_stride(shape):
    stride, result = 1, ()
    for size in shape[::-1]:
        result, stride = (stride, *result), stride * (size or 1)
    return result
