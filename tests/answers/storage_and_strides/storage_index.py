from tests.answers import right, wrong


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
