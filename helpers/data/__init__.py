"""The course's data. README.md in this folder gives each set's source and licence."""

from typing import TYPE_CHECKING

from helpers.lazy import lazy_names

if TYPE_CHECKING:
    from helpers.data.cnn import load_cnn
    from helpers.data.fashion import CLASS_NAMES, FashionMNIST, load_fashion_mnist, normalise
    from helpers.data.pretrained import distilgpt2_folder, resnet18_file
    from helpers.data.small import REVIEWS_CSV, load_moby_dick, load_reviews, spiral
    from helpers.data.small_gpt import train_small_gpt

__all__ = [
    "CLASS_NAMES",
    "REVIEWS_CSV",
    "FashionMNIST",
    "distilgpt2_folder",
    "load_cnn",
    "load_fashion_mnist",
    "load_moby_dick",
    "load_reviews",
    "normalise",
    "resnet18_file",
    "spiral",
    "train_small_gpt",
]

# Loaded on first use, so that the parent of a grading run can find the cache without importing torch.
__getattr__ = lazy_names(
    __name__,
    load_cnn="cnn",
    CLASS_NAMES="fashion",
    FashionMNIST="fashion",
    load_fashion_mnist="fashion",
    normalise="fashion",
    distilgpt2_folder="pretrained",
    resnet18_file="pretrained",
    REVIEWS_CSV="small",
    load_moby_dick="small",
    load_reviews="small",
    spiral="small",
    train_small_gpt="small_gpt",
)
