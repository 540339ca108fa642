import torch

from tests.answers import right, wrong

KEYS = [
    "DataLoader(rows, batch_size=5), batch[0]",
    "DataLoader(rows, batch_size=30, shuffle=True), batch[0]",
    "DataLoader(rows), batch[0]",
    "DataLoader(rows, batch_size=5, sampler=range(0, 23, 2)), batch[0]",
    "DataLoader(Subset(rows, [7] * 9), batch_size=6, drop_last=True), batch[0]",
    "DataLoader(rows.tensors[0], batch_size=5), batch[0]",
    "DataLoader(records, batch_size=7), batch['ids'][0]",
    "DataLoader(records, batch_size=7), batch['pair'][1]",
]
SHAPES = [(3, 4), (23, 4), (1, 4), (2, 4), (6, 4), (4,), (2,), (2, 6)]


def _shapes(changes):
    return {key: changes.get(i, SHAPES[i]) for i, key in enumerate(KEYS)}


@right("last_batch_shapes")
def shapes_first():
    return _shapes({})


@right("last_batch_shapes")
def shapes_as_sizes():
    return {key: torch.Size(shape) for key, shape in _shapes({}).items()}


@wrong("last_batch_shapes", "list_in_a_record")
def shapes_list_is_sample():
    """Takes batch['ids'][0] for the first sample's ids."""
    return _shapes({6: (3,)})


@wrong("last_batch_shapes", "bare_tensor")
def shapes_plain_is_tuple():
    """Thinks a plain tensor's batch is a list of fields."""
    return _shapes({5: (3, 4)})


@wrong("last_batch_shapes", "default_size")
def shapes_no_batch_axis():
    """Thinks batch_size=1 adds no axis."""
    return _shapes({2: (4,)})


@wrong("last_batch_shapes", "short_batch")
def shapes_first_batch():
    """Gives the first batch and not the last."""
    return _shapes({0: (5, 4), 3: (5, 4), 6: (7,), 7: (7, 6)})


@wrong("last_batch_shapes", "wrong_type")
def shapes_no_comma():
    """Writes (4) for (4,)."""
    return _shapes({5: 4, 6: 2})
