import torch
import torch.nn.functional as F

from tests.answers import wrong
from tests.answers.variants import PASSES, variants


def item_map(variant, table, batches, lr):
    optimizer = torch.optim.SGD(table.parameters(), lr / 10 if variant == "lower_rate" else lr)
    losses = []
    for left, right_, alike in batches:
        if variant == "filters_pairs":
            left, right_, alike = (column[left != right_] for column in (left, right_, alike))
        a, b = table(left), table(right_)
        difference = a - b
        if variant == "wipes_in_a_hook":
            difference.register_hook(lambda gradient: gradient.nan_to_num())
        squares = difference.square().sum(1)
        distance = {
            "tiny_constant": (squares + 1e-8).sqrt(),
            "clamp_inside": squares.clamp(min=1e-12).sqrt(),
            "pairwise_distance": F.pairwise_distance(a, b),
            "large_constant": (squares + 0.01).sqrt(),
            "clamp_outside": squares.sqrt().clamp(min=1e-6),
            "no_root": squares,
            "where_twice": torch.where(squares > 0, torch.where(squares > 0, squares, 1.0).sqrt(), 0.0),
            "where_once": torch.where(squares > 0, squares.sqrt(), 0.0),
            "by_number": torch.where(left == right_, 1e-12, squares).sqrt(),
        }.get(variant, squares.sqrt())
        loss = torch.where(alike, distance.square(), (2 - distance).relu().square()).mean()
        if variant == "zero_costs_nothing":
            costs = torch.where(alike, squares, (2 - (squares + 1e-12).sqrt()).relu().square())
            loss = (costs * (squares > 0)).mean()
        if variant == "root_for_unlike_only":
            loss = (squares[alike].sum() + (2 - squares[~alike].sqrt()).relu().square().sum()) / len(alike)
        optimizer.zero_grad()
        (loss.nan_to_num() if variant == "wipes_loss" else loss).backward()
        if variant == "wipes_gradient":
            table.weight.grad.nan_to_num_()
        if variant == "clips":
            torch.nn.utils.clip_grad_norm_(table.parameters(), 1.0)
        if variant != "skips_step" or table.weight.grad.isfinite().all():
            optimizer.step()
        losses.append(loss.item())
    return losses


variants("train_item_map", item_map, tiny_constant=PASSES, clamp_inside=PASSES, pairwise_distance=PASSES)
variants(
    "train_item_map",
    item_map,
    lower_rate="smaller_steps",
    filters_pairs="drops_pairs",
    large_constant="changes_loss",
    no_root="changes_loss",
    clamp_outside="still_nan",
    by_number="still_nan",
    wipes_loss="still_nan",
    wipes_gradient="wipes_nan",
    skips_step="skips_batch",
    where_twice=PASSES,
    where_once="still_nan",
    wipes_in_a_hook="wipes_nan",
    root_for_unlike_only="still_nan",
    clips="smaller_steps",
    zero_costs_nothing="changes_loss",
)


@wrong("train_item_map", "changes_loss")
def large_constant_under_the_root(table, batches, lr):
    optimizer, losses = torch.optim.SGD(table.parameters(), lr), []
    for first, second, alike in batches:
        distance = ((table(first) - table(second)).square().sum(1) + 1e-6).sqrt()
        loss = torch.where(alike, distance, (2 - distance).relu()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
