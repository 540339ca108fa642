import torch

from tests.answers import right, wrong


@right("indexed_shapes")
def shapes_as_lists():
    return {
        "x[:, j]": [4, 3, 6],
        "x[i, i]": [2, 6],
        "x[i[:, None], j]": [2, 3, 6],
        "x[..., None, 0]": [4, 5, 1],
        "x[torch.arange(4) != 2]": [3, 5, 6],
        "x[torch.ones(4, 5) > 0]": [4 * 5, 6],
        "x.sum(dim=1) - x[:, :1, :1]": torch.Size([4, 4, 6]),
        "x[0].gather(1, j[:, None])": [3, 1],
    }


SHAPES = {
    "x[:, j]": (4, 3, 6),
    "x[i, i]": (2, 6),
    "x[i[:, None], j]": (2, 3, 6),
    "x[..., None, 0]": (4, 5, 1),
    "x[torch.arange(4) != 2]": (3, 5, 6),
    "x[torch.ones(4, 5) > 0]": (20, 6),
    "x.sum(dim=1) - x[:, :1, :1]": (4, 4, 6),
    "x[0].gather(1, j[:, None])": (3, 1),
}


@right("indexed_shapes")
def predict_first():
    return dict(SHAPES)


@right("indexed_shapes")
def predict_sizes():
    return {key: torch.Size(shape) for key, shape in SHAPES.items()}


@wrong("indexed_shapes", "indices_pair_up")
def predict_block():
    """Two index tensors make a block."""
    return SHAPES | {"x[i, i]": (2, 2, 6)}


@wrong("indexed_shapes", "gather_shape")
def predict_gather_broadcasts():
    """gather keeps the rows of x."""
    return SHAPES | {"x[0].gather(1, j[:, None])": (5, 1)}


@wrong("indexed_shapes", "new_axis")
def predict_several():
    """A mask keeps the shape, sum keeps its axis, 0 eats the None."""
    return SHAPES | {
        "x[torch.ones(4, 5) > 0]": (4, 5, 6),
        "x.sum(dim=1) - x[:, :1, :1]": (4, 1, 6),
        "x[..., None, 0]": (4, 5, 6),
    }
