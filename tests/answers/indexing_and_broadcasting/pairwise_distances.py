import torch

from tests.answers import right, wrong


@right("pairwise_distances")
def distances_in_double(a, b):
    x, y = a.double(), b.double()
    return ((x * x).sum(1)[:, None] - 2 * x @ y.T + (y * y).sum(1)[None]).abs().sqrt().float()


def squared(a, b):
    return (a**2).sum(1, keepdim=True) + (b**2).sum(1) - 2 * a @ b.T


@right("pairwise_distances")
def distance_first(a, b):
    return squared(a, b).clamp(min=0).sqrt()


@right("pairwise_distances")
def distance_double(a, b):
    return squared(a.double(), b.double()).abs().sqrt().float()


@right("pairwise_distances")
def distance_einsum(a, b):
    aa, bb = torch.einsum("ik,ik->i", a, a), torch.einsum("jk,jk->j", b, b)
    return torch.addmm(aa[:, None] + bb, a, b.T, alpha=-2).sqrt().nan_to_num()


@wrong("pairwise_distances", "root_of_negative")
def distance_nan(a, b):
    """No clamp."""
    return squared(a, b).sqrt()


@wrong("pairwise_distances", "root_of_negative")
def distance_clamp_late(a, b):
    """Clamps after the root."""
    return squared(a, b).sqrt().clamp(min=0)


@wrong("pairwise_distances", "no_root")
def distance_no_root(a, b):
    """No root."""
    return squared(a, b).clamp(min=0)


@wrong("pairwise_distances", "huge_intermediate")
def distance_cube(a, b):
    """Makes (n, m, d)."""
    return (a[:, None] - b).norm(dim=-1)


@wrong("pairwise_distances", "product_once")
def distance_no_two(a, b):
    """Forgets the 2."""
    return (squared(a, b) + a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "lengths_not_squared")
def distance_norm_unsquared(a, b):
    """Uses lengths, not squared lengths."""
    return (a.norm(dim=1)[:, None] + b.norm(dim=1) - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "both_lengths_in_a_row")
def distance_no_keepdim(a, b):
    """a's squares are a vector."""
    return ((a**2).sum(1) + (b**2).sum(1) - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "table_within_one_side")
def distance_gram(a, b):
    """Takes the diagonal of an (n, n) table: too much memory."""
    return ((a @ a.T).diag()[:, None] + (b @ b.T).diag() - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "barred")
def distance_cdist(a, b):
    """Uses cdist."""
    return torch.cdist(a, b)


@wrong("pairwise_distances", "loops")
def distance_loop(a, b):
    """Loops over a."""
    return torch.stack([(row - b).norm(dim=1) for row in a])


@wrong("pairwise_distances", "same_points")
def floor_grows_with_length(a, b):
    lengths = (a**2).sum(1, keepdim=True) + (b**2).sum(1)
    return torch.maximum(lengths - 2 * a @ b.T, 1e-4 * lengths).sqrt()


@right("pairwise_distances")
@torch.inference_mode()
def distances_in_float64(a, b):
    a, b = a.double(), b.double()
    return (
        torch.addmm(a.square().sum(1)[:, None] + b.square().sum(1), a, b.T, alpha=-2).relu_().sqrt_().float()
    )
