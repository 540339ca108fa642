"""The leak: a view that keeps its batch, and a graph that never has a backward pass."""

import copy
import gc
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.memory import LiveBytes
from helpers.reference import debugging as reference

ROWS, FEATURES, CLASSES, LR = 96, 20, 7, 0.3
SPARE_BYTES = 256
FIELDS = ("loss", "confidence", "hardest")

train_with_diary = Exercise(
    reference.train_with_diary,
    compared=False,
    mutates=True,
    seconds=60,
    hints=[
        "With `kept = []`, try `live_growth(lambda: kept.append(train_with_diary(model, stream(1), 0.1)))`. "
        "Which shapes stay?",
        "Only the diary outlives a step. For each value in an entry, ask what it keeps alive: look at its "
        "`grad_fn`, and at the size of its storage.",
        "A row picked by an int is a view, which holds its whole batch. `confidence` has a graph, "
        "which no backward pass ever frees. `clone` the first, and make a number of the second.",
    ],
)


@train_with_diary.starter
def given(model: nn.Module, batches: Any, lr: float) -> list[dict[str, Any]]:
    optimizer = torch.optim.SGD(model.parameters(), lr)
    diary = []
    for x, y in batches:
        logits = model(x)
        losses = F.cross_entropy(logits, y, reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        confidence = logits.softmax(dim=1).amax(dim=1).mean()
        hardest = x[int(losses.argmax())].detach()
        diary.append({"loss": losses.mean().item(), "confidence": confidence, "hardest": hardest})
    return diary


@contextmanager
def _cheap_collections() -> Iterator[None]:
    """An answer that calls `gc.collect` at each step would otherwise walk all of PyTorch each time."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _batch(draw: Draw) -> tuple[Tensor, Tensor]:
    return draw(ROWS, FEATURES), draw.integers(CLASSES, ROWS)


def _require_entries(diary: Any, steps: int) -> None:
    message = "Return the diary: a list of dicts."
    require(isinstance(diary, list) and all(isinstance(e, dict) for e in diary), "not_a_diary", message)
    message = (
        "The diary needs one entry for each step. Clearing or thinning it hides the leak, by throwing away "
        "what the program is for."
    )
    require(len(diary) == steps, "cuts_diary", message, f"{len(diary)} entries after {steps} steps")
    for field in FIELDS:
        message = f'An entry has no "{field}". Keep recording it, and make it cheap to keep.'
        require(all(entry.get(field) is not None for entry in diary), "drops_field", message)


def _matches(value: Any, wanted: Any) -> bool:
    try:
        value, wanted = torch.as_tensor(value).detach().float(), torch.as_tensor(wanted)
    except (TypeError, ValueError, RuntimeError):
        return False
    return value.shape == wanted.shape and torch.allclose(value, wanted, atol=1e-5)


@train_with_diary.case("what the diary says")
def contents(answer: Answer, draw: Draw) -> None:
    model, batches = nn.Linear(FEATURES, CLASSES), [_batch(draw) for _ in range(3)]
    expected_model = copy.deepcopy(model)
    wanted = reference.train_with_diary(expected_model, batches, LR)
    with _cheap_collections():
        diary = answer.run(answer.function, model, iter(batches), LR)
    _require_entries(diary, len(batches))
    message = "The model no longer takes one plain SGD step on each batch."
    require(_matches(model.weight, expected_model.weight.detach()), "changes_training", message)
    for field in FIELDS:
        message = f'The value of "{field}" is not what the given code recorded.'
        for ours, theirs in zip(diary, wanted, strict=True):
            evidence = f"expected {theirs[field]!r}\n  yours    {ours[field]!r}"
            require(_matches(ours[field], theirs[field]), "changes_entry", message, evidence)


@train_with_diary.case("memory over a longer run")
def growth(answer: Answer, draw: Draw) -> None:
    steps, settled = 12, 4
    model, live = nn.Linear(FEATURES, CLASSES), LiveBytes()
    sizes, kept = [], []
    storages: list[weakref.ref[torch.UntypedStorage]] = []

    def stream() -> Iterator[tuple[Tensor, Tensor]]:
        for _ in range(steps):
            sizes.append(live.now)
            kept.append(sum(storage() is not None for storage in storages))
            x, y = _batch(draw)
            storages.append(weakref.ref(x.untyped_storage()))
            yield x, y

    collections = gc.get_stats()[-1]["collections"]
    with _cheap_collections(), answer.running(), live:
        diary = answer.function(model, stream(), LR)
    collections = gc.get_stats()[-1]["collections"] - collections
    _require_entries(diary, steps)
    each_step = (sizes[-1] - sizes[settled]) // (steps - 1 - settled)
    evidence = f"{each_step:,} bytes stay after each step, and one example takes {4 * FEATURES}"
    leaks = each_step > 4 * FEATURES + SPARE_BYTES
    message = "Memory still grows. The garbage collector cannot free what something still refers to."
    require(not (leaks and collections >= steps - 1), "collects_garbage", message, evidence)
    message = (
        "Memory still grows: every batch's inputs stay alive, whole. A view in an entry keeps its batch "
        "alive, and so does a list of the stream's batches."
    )
    require(kept[-1] <= kept[settled], "keeps_batches", message, evidence)
    has_graph = any(getattr(value, "grad_fn", None) for entry in diary for value in entry.values())
    message = "The batches are freed, but something in the diary still holds a piece of each step's graph."
    require(not has_graph, "keeps_graph", message, evidence)
    tensors = [value for entry in diary for value in entry.values() if isinstance(value, Tensor)]
    held = sum(storage.nbytes() for storage in {tensor.untyped_storage() for tensor in tensors}) // steps
    is_roomy = any(tensor.untyped_storage().nbytes() > tensor.nbytes + SPARE_BYTES for tensor in tensors)
    too_large = held > 4 * FEATURES + SPARE_BYTES
    message = "An entry's tensor has a far larger storage than it needs. `deepcopy` copies all of a view's."
    require(not (too_large and is_roomy), "large_storage", message, f"{held:,} bytes an entry")
    message = "Each step still leaves more behind than its entry needs."
    require(not (leaks or too_large), "still_grows", message, evidence)
    message = 'Keep "hardest" as a tensor. A list of Python floats takes several times the memory.'
    require(all(isinstance(entry["hardest"], Tensor) for entry in diary), "not_a_tensor", message)
