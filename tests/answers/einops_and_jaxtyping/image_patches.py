import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.einops_and_jaxtyping.type_checking import checked


@right("image_patches")
def patches_by_unfold(images, size):
    return images.unfold(2, size, size).unfold(3, size, size).movedim(1, 3).flatten(3).flatten(1, 2)


@wrong("image_patches", "loops")
def patches_one_by_one(images, size):
    return torch.stack([p.flatten(1) for row in images.split(size, 2) for p in row.split(size, 3)], dim=1)


def patches(x, size, out):
    return rearrange(x, f"b c (h p) (w q) -> b {out}", p=size, q=size)


@right("image_patches")
@checked
def patches_first(
    images: Float[Tensor, "batch channels height width"], size: int
) -> Float[Tensor, "batch patches channels*{size}*{size}"]:
    return patches(images, size, "(h w) (c p q)")


@right("image_patches")
def patches_unfold(images, size):
    return F.unfold(images, size, stride=size).mT


@right("image_patches")
def patches_tensor_unfold(images, size):
    return images.unfold(2, size, size).unfold(3, size, size).movedim(1, 3).flatten(3).flatten(1, 2)


@wrong("image_patches", "channels_last")
def patches_channel_last(images, size):
    """Channel changes fastest within a patch."""
    return patches(images, size, "(h w) (p q c)")


@wrong("image_patches", "patches_by_column")
def patches_column_order(images, size):
    """Patches go down and then across."""
    return patches(images, size, "(w h) (c p q)")


@wrong("image_patches", "patch_transposed")
def patches_transposed(images, size):
    """Each patch is flattened column by column."""
    return patches(images, size, "(h w) (c q p)")


@wrong("image_patches", "scattered")
def patches_strided(images, size):
    """Splits as (p h), so a patch is a scattered grid."""
    return rearrange(images, "b c (p h) (q w) -> b (h w) (c p q)", p=size, q=size)


@wrong("image_patches", "strips")
def patches_reshape(images, size):
    """Bare reshape."""
    return images.reshape(len(images), -1, images.shape[1] * size * size)


@wrong("image_patches", "result_breaks_annotation")
@checked
def patches_size_as_count(
    images: Float[Tensor, "batch channels height width"], size: int
) -> Float[Tensor, "batch patches channels*{size}*{size}"]:
    """Takes size for the number of patches per side."""
    return rearrange(images, "b c (h p) (w q) -> b (h w) (c p q)", h=size, w=size)


@wrong("image_patches", "loops")
def patches_loop(images, size):
    """Loops."""
    rows, columns = (range(0, n, size) for n in images.shape[2:])
    return torch.stack([images[..., i : i + size, j : j + size].flatten(1) for i in rows for j in columns], 1)


@wrong("image_patches", "permuted_images")
def patches_view_only(images, size):
    """view(-1) fails for images that are not contiguous."""
    return patches(images.view(-1).view(images.shape), size, "(h w) (c p q)")
