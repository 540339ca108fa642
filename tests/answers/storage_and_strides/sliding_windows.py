import torch

from tests.answers import right, wrong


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
