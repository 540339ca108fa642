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


@right("storage_index")
def index_loop(shape, strides, offset, index):
    for size, stride, i in zip(shape, strides, index):
        if not -size <= i < size:
            raise IndexError(f"{i} is out of range for size {size}")
        offset += (i % size) * stride
    return offset


@right("storage_index")
def index_by_recursion_on_ranges(shape, strides, offset, index):
    if not shape:
        return offset
    moved = offset + range(shape[0])[index[0]] * strides[0]
    return index_by_recursion_on_ranges(shape[1:], strides[1:], moved, index[1:])


@wrong("storage_index", "ignores_offset")
def index_forgets_offset(shape, strides, offset, index):
    return sum(range(n)[i] * s for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "negative_unwrapped")
def index_leaves_negatives_unwrapped(shape, strides, offset, index):
    if any(not -n <= i < n for n, i in zip(shape, index)):
        raise IndexError
    return offset + sum(i * s for i, s in zip(index, strides))


@wrong("storage_index", "most_negative")
def index_refuses_minus_size(shape, strides, offset, index):
    if any(abs(i) >= n for n, i in zip(shape, index)):
        raise IndexError
    return offset + sum(i % n * s for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "one_past_the_end")
def index_allows_size(shape, strides, offset, index):
    if any(abs(i) > n for n, i in zip(shape, index)):
        raise IndexError
    return offset + sum((i + n if i < 0 else i) * s for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "too_negative")
def index_has_no_lower_bound(shape, strides, offset, index):
    for n, s, i in zip(shape, strides, index):
        if i < 0:
            i += n
        if i >= n:
            raise IndexError
        offset += i * s
    return offset


@wrong("storage_index", "too_negative")
def index_wraps_before_checking_so_allows_twice_minus_size(shape, strides, offset, index):
    for n, s, i in zip(shape, strides, index):
        if i < 0:
            i += n
        if not -n <= i < n:
            raise IndexError
        offset += i * s
    return offset


@wrong("storage_index", "unchecked_axis")
def index_skips_bounds_on_zero_stride(shape, strides, offset, index):
    return offset + sum(range(n)[i] * s for n, s, i in zip(shape, strides, index) if s)


@wrong("storage_index", "offset_per_axis")
def index_adds_offset_per_axis(shape, strides, offset, index):
    return sum(offset + range(n)[i] * s for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "wraps_product")
def index_takes_modulo_after_multiplying(shape, strides, offset, index):
    if any(not -n <= i < n for n, i in zip(shape, index)):
        raise IndexError
    return offset + sum(s * i % n for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "returns_error")
def index_returns_the_error(shape, strides, offset, index):
    if any(not -n <= i < n for n, i in zip(shape, index)):
        return IndexError("out of range")
    return offset + sum(i % n * s for n, s, i in zip(shape, strides, index))


@wrong("storage_index", "empty_axis")
def index_divides_by_empty_axis_before_checking(shape, strides, offset, index):
    position = offset + sum(i % n * s for n, s, i in zip(shape, strides, index))
    if any(not -n <= i < n for n, i in zip(shape, index)):
        raise IndexError
    return position


@right("view_or_copy")
def prediction_on_paper():
    return {
        "x[1:, ::2]": "view",
        "x.contiguous()": "view",
        "x.T.contiguous()": "copy",
        "x[1:3].view(12)": "view",
        "x[:, 1:3].view(8)": "error",
        "x[:, :3].reshape(12)": "copy",
        "x[:, ::3].reshape(8)": "view",
        "x.T.reshape(3, 2, 4)": "view",
        "x[0].expand(5, 6).reshape(30)": "copy",
    }


@wrong("view_or_copy", "even_gaps")
def prediction_noncontiguous_reshape_always_copies():
    return prediction_on_paper() | {"x[:, ::3].reshape(8)": "copy", "x.T.reshape(3, 2, 4)": "copy"}


@wrong("view_or_copy", "already_contiguous")
def prediction_contiguous_always_copies():
    return prediction_on_paper() | {"x.contiguous()": "copy"}


@wrong("view_or_copy", "view_with_gaps")
def prediction_view_falls_back_to_copy():
    return prediction_on_paper() | {"x[:, 1:3].view(8)": "copy"}


@right("diagonal_view")
def diagonal_by_summed_strides(matrix, k=0):
    rows, columns = matrix.shape
    down, across = matrix.stride()
    row, column = max(-k, 0), max(k, 0)
    start = matrix.storage_offset() + row * down + column * across
    return matrix.as_strided((min(rows - row, columns - column),), (down + across,), start)


@right("diagonal_view")
def diagonal_by_transposing_and_slicing(matrix, k=0):
    if k < 0:
        return diagonal_by_transposing_and_slicing(matrix.T, -k)
    corner = matrix[:, k:]
    return torch.as_strided(corner, [min(corner.shape)], [sum(corner.stride())])


@wrong("diagonal_view", "ignores_offset")
def diagonal_forgets_storage_offset(matrix, k=0):
    row, column = max(-k, 0), max(k, 0)
    start = row * matrix.stride(0) + column * matrix.stride(1)
    return matrix.as_strided((min(matrix[row:, column:].shape),), (sum(matrix.stride()),), start)


@wrong("diagonal_view", "strided_matrix")
def diagonal_assumes_unit_column_stride(matrix, k=0):
    corner = matrix[max(-k, 0) :, max(k, 0) :]
    return corner.as_strided((min(corner.shape),), (matrix.stride(0) + 1,))


@wrong("diagonal_view", "length_ignores_shape")
def diagonal_length_assumes_square(matrix, k=0):
    corner = matrix[max(-k, 0) :, max(k, 0) :]
    return corner.as_strided((min(matrix.shape) - abs(k),), (sum(matrix.stride()),))


@wrong("diagonal_view", "copies")
def diagonal_copies_by_list_indexing(matrix, k=0):
    rows = [i for i in range(len(matrix)) if 0 <= i + k < matrix.shape[1]]
    return matrix[rows, [i + k for i in rows]]


@wrong("diagonal_view", "strided_matrix")
def diagonal_start_ignores_column_stride(matrix, k=0):
    row, column = max(-k, 0), max(k, 0)
    start = matrix.storage_offset() + row * matrix.stride(0) + column
    return matrix.as_strided((min(matrix[row:, column:].shape),), (sum(matrix.stride()),), start)


@right("sliding_windows")
def windows_by_strides(x, size, step=1):
    count = (x.shape[-1] - size) // step + 1
    *outer, last = x.stride()
    return x.as_strided((*x.shape[:-1], count, size), (*outer, last * step, last))


@right("sliding_windows")
def windows_all_then_sliced(x, size, step=1):
    shape = list(x.shape) + [size]
    shape[-2] -= size - 1
    every = torch.as_strided(x, shape, x.stride() + x.stride()[-1:], x.storage_offset())
    return every[..., ::step, :]


@wrong("sliding_windows", "assumes_stride_one")
def windows_assume_unit_stride(x, size, step=1):
    count = (x.shape[-1] - size) // step + 1
    return x.as_strided((*x.shape[:-1], count, size), (*x.stride()[:-1], step, 1))


@wrong("sliding_windows", "sliced_input")
def windows_start_at_offset_zero(x, size, step=1):
    count = (x.shape[-1] - size) // step + 1
    *outer, last = x.stride()
    return x.as_strided((*x.shape[:-1], count, size), (*outer, last * step, last), 0)


@wrong("sliding_windows", "late_rounding")
def windows_count_rounds_down(x, size, step=1):
    count = (x.shape[-1] - size + 1) // step
    *outer, last = x.stride()
    return x.as_strided((*x.shape[:-1], count, size), (*outer, last * step, last))


@wrong("sliding_windows", "copies")
def windows_copy_by_contiguous_first(x, size, step=1):
    return windows_by_strides(x.contiguous(), size, step)


@wrong("sliding_windows", "one_batch_axis")
def windows_handle_two_axes_only(x, size, step=1):
    count = (x.shape[-1] - size) // step + 1
    return x.as_strided((x.shape[0], count, size), (x.stride(0), x.stride(-1) * step, x.stride(-1)))


@right("contiguous_strides")
def strides_with_local_named_stride(shape):
    stride, result = 1, ()
    for size in shape[::-1]:
        result, stride = (stride, *result), stride * (size or 1)
    return result


@wrong("diagonal_view", "barred")
def diagonal_calls_barred_method(matrix, k=0):
    return matrix.diagonal(k)


@wrong("diagonal_view", "changed_input")
def diagonal_changes_its_argument(matrix, k=0):
    view = diagonal_by_summed_strides(matrix, k)
    return matrix.as_strided_(view.shape, view.stride(), view.storage_offset())


@wrong("diagonal_view", "strided_matrix")
def diagonal_lower_start_uses_width_as_stride(matrix, k=0):
    row, column = max(-k, 0), max(k, 0)
    start = matrix.storage_offset() + row * matrix.shape[1] + column * matrix.stride(1)
    return matrix.as_strided((min(matrix[row:, column:].shape),), (sum(matrix.stride()),), start)


@wrong("sliding_windows", "barred")
def windows_call_barred_unfold(x, size, step=1):
    return x.unfold(-1, size, step)


@wrong("sliding_windows", "copies")
def windows_merge_batch_axes_by_reshape(x, size, step=1):
    flat = windows_by_strides(x.reshape(-1, x.shape[-1]), size, step)
    return flat.reshape(*x.shape[:-1], -1, size)


@wrong("sliding_windows", "strided_input")
def windows_forget_stride_between_windows(x, size, step=1):
    count = (x.shape[-1] - size) // step + 1
    return x.as_strided((*x.shape[:-1], count, size), (*x.stride()[:-1], step, x.stride(-1)))


@wrong("sliding_windows", "needs_batch_axis")
def unpacks_two_axes(x, size, step=1):
    b, n = x.shape
    rows, columns = x.stride()
    return x.as_strided((b, (n - size) // step + 1, size), (rows, step * columns, columns))


@wrong("diagonal_view", "sliced_matrix")
def offset_or_strides(matrix, k=0):
    down, right = matrix.stride()
    if matrix.storage_offset():
        right = 1
    row, column = max(-k, 0), max(k, 0)
    length = min(matrix.shape[0] - row, matrix.shape[1] - column)
    return matrix.as_strided(
        (length,), (down + right,), matrix.storage_offset() + row * down + column * right
    )
