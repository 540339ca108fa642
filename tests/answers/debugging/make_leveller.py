import numpy as np
import torch
from torch import Tensor

from tests.answers import wrong
from tests.answers.variants import PASSES, variants


def leveller(variant, percentile):
    @torch.library.custom_op("lab32::percentile", mutates_args=())
    def find(x: Tensor) -> Tensor:
        return torch.tensor(np.percentile(np.abs(x.numpy()), percentile), dtype=x.dtype)

    find.register_fake(lambda x: x.new_empty(()))

    def update(x, level):
        if variant == "torch_quantile":
            level.lerp_(torch.quantile(x.abs().flatten(), percentile / 100, dim=0), 0.25)
        else:
            level.lerp_(x.abs().quantile(percentile / 100) if variant == "no_numpy" else find(x), 0.25)

    if variant == "update_disabled":
        update = torch.compiler.disable(update)
    if variant == "forces_eager":
        torch.compiler.set_stance("force_eager")

    def level_out(x, level):
        before = level.clone()
        if variant != "no_update" and not (variant == "eager_only" and torch.compiler.is_compiling()):
            update(x.detach(), level)
        return torch.tanh(x / (before if variant == "old_level" else level.clone()))

    return torch.compiler.disable(level_out) if variant == "all_disabled" else level_out


variants(
    "make_leveller",
    leveller,
    pure_operator=PASSES,
    no_numpy=PASSES,
    torch_quantile=PASSES,
    update_disabled="avoids_compile",
    all_disabled="avoids_compile",
    forces_eager="avoids_compile",
    no_update="never_updates",
    eager_only="update_dropped",
    old_level="changes_eager",
)


def declared(variant, percentile):
    def follow(x: Tensor, level: Tensor) -> Tensor:
        estimate = level.numpy()
        estimate += 0.25 * (np.percentile(np.abs(x.numpy()), percentile) - estimate)
        return level.clone()

    mutated = {"declares_x": ("x",), "declares_unknown": "unknown", "returns_and_hides_write": ()}[variant]
    operator = torch.library.custom_op("lab32::follow_and_return", follow, mutates_args=mutated)
    operator.register_fake(lambda x, level: torch.empty_like(level))
    return lambda x, level: torch.tanh(x / operator(x.detach(), level))


variants(
    "make_leveller",
    declared,
    declares_unknown=PASSES,
    declares_x="undeclared_write",
    returns_and_hides_write="undeclared_write",
)


@wrong("make_leveller", "in_place")
def divides_by_the_level_itself(percentile):
    def leveller(x, level):
        level.lerp_(x.detach().abs().quantile(percentile / 100), 0.25)
        return torch.tanh(x / level)

    return leveller
