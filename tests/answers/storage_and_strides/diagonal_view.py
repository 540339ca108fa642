import torch

from tests.answers import right, wrong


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
