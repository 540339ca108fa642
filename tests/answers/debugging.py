import copy
import gc
import pickle
import random
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tests.answers import right, wrong


def keep(exercise, function, **variants):
    """Each keyword gives the diagnosis that a variant must get, or None for one that must pass."""
    for variant, mistake in variants.items():
        answer = partial(function, variant)
        answer.__name__ = variant
        (wrong(exercise, mistake) if mistake else right(exercise))(answer)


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


keep("train_item_map", item_map, tiny_constant=None, clamp_inside=None, pairwise_distance=None)
keep(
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
    where_twice=None,
    where_once="still_nan",
    wipes_in_a_hook="wipes_nan",
    root_for_unlike_only="still_nan",
    clips="smaller_steps",
    zero_costs_nothing="changes_loss",
)


def diary(variant, model, batches, lr):
    optimizer, entries = torch.optim.SGD(model.parameters(), lr), []
    for x, y in list(batches) if variant == "reads_ahead" else batches:
        logits = model(x)
        losses = F.cross_entropy(logits, y, reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        confidence, row = logits.softmax(1).amax(1).mean(), x[int(losses.argmax())]
        hardest = {"view": row, "collects": row, "numpy": row.numpy(), "half": row.half(), "dropped": None}
        hardest |= {"contiguous": row.contiguous(), "as_list": row.tolist()}
        entry = {
            "loss": losses.detach().mean(),
            "confidence": confidence if variant == "graph" else confidence.detach(),
            "hardest": copy.deepcopy(row) if variant == "deepcopy" else hardest.get(variant, row.clone()),
        }
        if variant == "pickled":
            entry["hardest"] = pickle.loads(pickle.dumps(row))
        entries.append(entry | ({"logits": logits.detach()} if variant == "logs_more" else {}))
        if variant == "collects":
            gc.collect()
        if variant == "last_five":
            del entries[:-5]
    return entries


keep(
    "train_with_diary",
    diary,
    small_tensors=None,
    view="keeps_batches",
    numpy="keeps_batches",
    reads_ahead="keeps_batches",
    graph="keeps_graph",
    collects="collects_garbage",
    last_five="cuts_diary",
    dropped="drops_field",
    half="changes_entry",
    logs_more="still_grows",
    as_list="not_a_tensor",
    contiguous="keeps_batches",
    deepcopy="large_storage",
    pickled="large_storage",
)


def on_shards(variant, model, load, shards, seed):
    torch.manual_seed(seed)
    optimizer, order = torch.optim.SGD(model.parameters(), lr=0.1), list(range(shards))
    if variant != "unshuffled":
        random.Random(seed).shuffle(order)

    def prepare(number):
        x, y = load(number)
        if variant == "seeds_each_shard":
            torch.manual_seed(seed + number)
        own = {"one_noise": seed, "ignores_seed": number}.get(variant, 1000 * seed + number)
        generator = None if variant == "shared_generator" else torch.Generator().manual_seed(own)
        if variant == "noise_in_place":
            return x.add_(0.1 * torch.randn(x.shape, generator=generator)), y
        return x + 0.1 * (variant != "noiseless") * torch.randn(x.shape, generator=generator), y

    with ThreadPoolExecutor({"one_thread": 1, "two_threads": 2}.get(variant, 4)) as pool:
        jobs = [pool.submit(prepare, number) for number in order]
        for job in as_completed(jobs) if variant == "first_come" else jobs:
            x, y = job.result()
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()


keep(
    "train_on_shards",
    on_shards,
    own_generators=None,
    two_threads=None,
    first_come="order_varies",
    shared_generator="noise_varies",
    seeds_each_shard="reseeds",
    one_thread="serial_loading",
    unshuffled="fixed_order",
    noiseless="no_noise",
    one_noise="repeats_noise",
    ignores_seed="fixed_noise",
    noise_in_place="changes_shards",
)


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


keep(
    "make_leveller",
    leveller,
    pure_operator=None,
    no_numpy=None,
    torch_quantile=None,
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


keep(
    "make_leveller",
    declared,
    declares_unknown=None,
    declares_x="undeclared_write",
    returns_and_hides_write="undeclared_write",
)


def from_scratch(variant, model, x, y, epochs, lr, warmup):
    kind = torch.optim.Adam if variant == "adam" else torch.optim.SGD
    optimizer, losses = kind(model.parameters(), 3 * lr if variant == "higher_rate" else lr), []
    share = {
        "constant_rate": lambda n: 1.0,
        "from_zero": lambda n: min(1, n / warmup),
        "compounds": lambda n: np.prod([min(1, (i + 1) / warmup) for i in range(n + 1)]),
    }.get(variant, lambda n: min(1, (n + 1) / warmup))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    data = torch.utils.data.TensorDataset(x, y[torch.randperm(len(y))] if variant == "labels_apart" else y)
    for _ in range(epochs):
        if variant == "reseeded":
            torch.manual_seed(0)
        for inputs, targets in torch.utils.data.DataLoader(data, 32, shuffle=variant != "in_order"):
            loss = F.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            losses.append(loss.item())
    return losses


keep(
    "train_from_scratch",
    from_scratch,
    loader_and_scheduler=None,
    labels_apart="labels_mismatched",
    compounds="rate_collapses",
    constant_rate="no_warmup",
    from_zero="wrong_rates",
    higher_rate="scales_rate",
    in_order="no_shuffle",
    reseeded="no_shuffle",
    adam="changes_update",
)


@wrong("train_on_shards", "order_varies")
def takes_zero_for_no_seed(model, load, shards, seed):
    if seed:
        torch.manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with ThreadPoolExecutor(4) as pool:
        for x, y in pool.map(load, torch.randperm(shards).tolist()):
            optimizer.zero_grad()
            F.cross_entropy(model(x + 0.1 * torch.randn_like(x)), y).backward()
            optimizer.step()


@wrong("train_from_scratch", "changes_batches")
def always_a_last_batch(model, x, y, epochs, lr, warmup):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr), []
    for _ in range(epochs):
        order = torch.randperm(len(x))
        for number in range(len(x) // 32 + 1):
            rows = order[32 * number : 32 * (number + 1)]
            optimizer.param_groups[0]["lr"] = lr * min(1, (len(losses) + 1) / warmup)
            loss = F.cross_entropy(model(x[rows]), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


@right("train_from_scratch")
def calls_forward_itself(model, x, y, epochs, lr, warmup):
    losses = []
    for rows in (rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(32)):
        loss = F.cross_entropy(model.forward(input=x[rows]), y[rows])
        losses.append(loss.item())
        for p, gradient in zip(model.parameters(), torch.autograd.grad(loss, [*model.parameters()])):
            p.data -= lr * min(1, len(losses) / warmup) * gradient
    return losses


@right("train_on_shards")
def shards_through_forward(model, load, shards, seed):
    generator = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with ThreadPoolExecutor(4) as pool:
        for x, y in pool.map(lambda n: load(number=n), torch.randperm(shards, generator=generator).tolist()):
            optimizer.zero_grad()
            F.cross_entropy(model.forward(torch.normal(x, 0.1, generator=generator)), y).backward()
            optimizer.step()


@wrong("make_leveller", "in_place")
def divides_by_the_level_itself(percentile):
    def leveller(x, level):
        level.lerp_(x.detach().abs().quantile(percentile / 100), 0.25)
        return torch.tanh(x / level)

    return leveller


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
