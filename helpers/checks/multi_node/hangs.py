"""The three hangs to repair."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from helpers.checks.multi_node.job import (
    OUT_OF_STEP,
    RANK_SECONDS,
    Batch,
    flat_weights,
    from_every_rank,
    new_batch,
    new_model,
    new_optimizer,
)
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.ranks.worker import shared_folder
from helpers.reference import multi_node as reference

mean_metrics = Exercise(
    reference.mean_metrics,
    mutates=True,  # `_means` has a better message for that.
    seconds=RANK_SECONDS,
    hints=[
        "How many all-reduces does each rank make, and how does an all-reduce know which metric it is for?",
        "No rank knows all the names. They have to be shared first, by a call that each rank makes once.",
        "`all_gather_object` can give every rank everybody's dict. The rest is plain Python: collect the "
        "values under each name, and divide by how many there are.",
    ],
)


@mean_metrics.starter
def one_by_one(metrics: dict[str, float]) -> dict[str, float]:
    means = {}
    for name, value in metrics.items():
        total = torch.tensor(value)
        dist.all_reduce(total)
        means[name] = total.item() / dist.get_world_size()
    return means


def _means(answer: Answer, *everyones: dict[str, float]) -> Any:
    mistake, message = "out_of_step", OUT_OF_STEP
    if len({frozenset(metrics) for metrics in everyones}) > 1:
        mistake = "calls_depend_on_names"
        message = (
            "This would hang or abort: the number, the size or the dtype of a rank's collectives depends on "
            "the names that it happens to have."
        )
    mine = everyones[dist.get_rank()]
    means = in_lockstep(answer, mistake, message, given := dict(mine))
    require(given == mine, "changed_input", "You change the dict that you are given. Return a new one.")
    message = "The values should be plain floats. `.item()` takes one out of a tensor."
    require(not any(isinstance(value, Tensor) for value in means.values()), "returns_tensor", message)
    return dict(sorted(means.items()))


@mean_metrics.case("the same names on every rank", ranks=3)
def same_names(answer: Answer, draw: Draw) -> Any:
    return _means(
        answer, {"loss": 1.0, "top1": 0.5}, {"loss": 2.0, "top1": 0.25}, {"loss": 4.5, "top1": 0.75}
    )


@mean_metrics.case(
    "a metric that rank 0 lacks",
    cause="It works when all ranks have the same names, but not when one lacks a name. Every rank returns "
    "every name, with its mean over the ranks that have it.",
    explains_crash=True,
    ranks=3,
)
def extra_name(answer: Answer, draw: Draw) -> Any:
    return _means(answer, {"loss": 1.0}, {"loss": 2.0, "skipped": 3.0}, {"loss": 4.5, "skipped": 8.0})


@mean_metrics.case(
    "the same names in another order",
    cause="It works when the dicts have the same order, but not when their orders differ. Collectives are "
    "matched by their order alone, and know nothing of names.",
    control=same_names,
    ranks=3,
)
def matched_by_order(answer: Answer, draw: Draw) -> Any:
    return _means(
        answer, {"loss": 1.0, "top1": 0.5}, {"top1": 0.25, "loss": 2.0}, {"loss": 4.5, "top1": 0.75}
    )


@mean_metrics.case("names that no one rank has all of, a zero, and an empty dict", ranks=3)
def scattered_names(answer: Answer, draw: Draw) -> Any:
    return _means(answer, {"loss": 1.0, "drift": 0.0}, {}, {"drift": -3.0, "norm": 7.0})


@mean_metrics.case("an empty dict on every rank", ranks=3)
def no_names(answer: Answer, draw: Draw) -> Any:
    return _means(answer, {}, {}, {})


NAMES = ["loss", "top1", "norm"]


class _Name(str):
    """Hashes differently on each rank, as strings do under torchrun. Forked ranks share their hash seed."""

    def __hash__(self) -> int:
        return (NAMES.index(self) + dist.get_rank()) % len(NAMES)


@mean_metrics.case("names that hash differently in each process, as under torchrun", ranks=3)
def own_hashes(answer: Answer, draw: Draw) -> Any:
    metrics = {_Name(name): 10.0**power for power, name in enumerate(NAMES)}
    means = in_lockstep(answer, "out_of_step", OUT_OF_STEP, dict(metrics), errors=(KeyError,))
    # An answer that turns the names into plain strings cannot look them up here, and is not judged.
    is_judged = isinstance(means, dict) and all(isinstance(name, _Name) for name in means)
    is_mixed = is_judged and any(
        abs(means.get(name, value) - value) > 0.01 for name, value in metrics.items()
    )
    message = (
        "Values end up under the wrong names when strings hash differently on each rank. The order of a "
        "`set` of names differs from one process to the next, unless it is sorted."
    )
    require(not is_mixed, "set_order", message)
    return "each value stays with its name"


@mean_metrics.slips(
    missing_counts_as_zero="You divide by the world size, so a rank that lacks a metric counts as a zero.",
    zero_counts_as_missing="A value of 0.0 is left out of its mean, as if the rank did not have the metric.",
    shared_names_only="A metric is lost unless every rank has it.",
    rank_zeros_names="Only the names that rank 0 has come through.",
    own_names_only="Each rank returns only its own names. All ranks should return all of them.",
    sums_metrics="You return the sums, and not the means.",
)
def slipped_means(slip: str, metrics: dict[str, float]) -> dict[str, float]:
    everyones, means = from_every_rank(metrics), {}
    names = {
        "shared_names_only": set.intersection(*map(set, everyones)),
        "rank_zeros_names": set(everyones[0]),
        "own_names_only": set(metrics),
    }.get(slip, set().union(*everyones))
    for name in names:
        found = [theirs[name] for theirs in everyones if name in theirs]
        counts = {"missing_counts_as_zero": len(everyones), "zero_counts_as_missing": sum(map(bool, found))}
        means[name] = sum(found) / (1 if slip == "sums_metrics" else counts.get(slip, len(found)))
    return means


train_on_stream = Exercise(
    reference.train_on_stream,
    seconds=RANK_SECONDS,
    hints=[
        "Each `backward()` is a collective. When its loop ends, what does a rank know that others do not?",
        "The ranks must vote before each step, and a rank that has run dry must still take part in that one "
        "vote. A `for` loop leaves too soon for that, but `next(batches, None)` does not.",
        "In a `while True`: fetch a batch or None, all-reduce a 1 or a 0 with `dist.ReduceOp.MIN`, return if "
        "the result is 0, and otherwise take the step.",
    ],
)


@train_on_stream.starter
def to_the_end(model: nn.Module, optimizer: Optimizer, batches: Iterator[Batch]) -> int:
    steps = 0
    for x, y in batches:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        steps += 1
    return steps


def _stream(answer: Answer, draw: Draw, *lengths: int) -> Any:
    model = DistributedDataParallel(new_model())
    optimizer, stepped = new_optimizer(model), []
    optimizer.register_step_post_hook(lambda *_: stepped.append(len(unread)))
    length, due = lengths[dist.get_rank()], min(lengths)
    unread = [new_batch(draw) for _ in range(length)]
    batches = (unread.pop(0) for _ in range(length))
    mistake, message = "out_of_step", OUT_OF_STEP
    if max(lengths) > due:
        mistake = "leaves_alone"
        message = (
            "This would hang: once a rank has run dry, the ranks make different calls. That rank has to "
            "tell the others, and all have to act on it."
        )
    steps = in_lockstep(answer, mistake, message, model, optimizer, batches)
    seen = f"batches on each rank: {list(lengths)}; steps taken here: {len(stepped)}"
    message = "Training goes on after a rank has run dry. All ranks should stop there."
    require(len(stepped) <= due, "trains_on", message, seen)
    require(len(stepped) == due, "stops_early", "You take fewer steps than every rank has batches for.", seen)
    ahead = [length - left - done for done, left in enumerate(stepped)] + [length - len(unread) - due]
    message = "You fetch batches before their turn. A stream may be endless, or too large for memory."
    require(max(ahead) <= 1, "reads_ahead", message, f"fetched and not yet trained on: {max(ahead)} at once")
    message = "The number that you return is not the number of steps that were taken."
    require(steps == due, "miscounts", message, f"{seen}; returned: {steps}")
    return {"weights": flat_weights(model)}


@train_on_stream.case("streams of equal length", ranks=3)
def equal_streams(answer: Answer, draw: Draw) -> Any:
    return _stream(answer, draw, 3, 3, 3)


@train_on_stream.case(
    "the last rank runs dry first",
    cause="Equal streams work, but unequal ones do not. One rank that has run dry is enough to stop them "
    "all, before the next step.",
    control=equal_streams,
    explains_crash=True,
    ranks=3,
)
def unequal_streams(answer: Answer, draw: Draw) -> Any:
    return _stream(answer, draw, 6, 3, 2)


@train_on_stream.case("rank 0 runs dry first", ranks=3)
def first_is_short(answer: Answer, draw: Draw) -> Any:
    return _stream(answer, draw, 1, 2, 2)


@train_on_stream.case(
    "a rank has no batch at all",
    cause="It goes wrong when a rank's stream is empty from the start. All ranks then take no step, and "
    "return 0.",
    control=unequal_streams,
    explains_crash=True,
    ranks=3,
)
def empty_stream(answer: Answer, draw: Draw) -> Any:
    return _stream(answer, draw, 2, 0, 2)


@train_on_stream.slips(
    no_zero_grad="The gradients are not cleared between steps, so they pile up.",
    not_averaged="The gradients are no longer averaged, so each rank trains a model of its own. Call the DDP "
    "wrapper itself, outside `no_sync`.",
)
def slipped_stream(slip: str, model: Any, optimizer: Optimizer, batches: Iterator[Batch]) -> int:
    steps = 0
    while all(from_every_rank((batch := next(batches, None)) is not None)) and batch:
        if slip != "no_zero_grad":
            optimizer.zero_grad()
        F.cross_entropy((model.module if slip == "not_averaged" else model)(batch[0]), batch[1]).backward()
        optimizer.step()
        steps += 1
    return steps


load_on_every_node = Exercise(
    reference.load_on_every_node,
    seconds=RANK_SECONDS,
    hints=[
        "There are two faults. Do all ranks get the same answer from `path.exists()`? And whose disk can "
        "rank 0 write to?",
        "Every rank must reach the barrier, whatever it finds on its disk. And each node needs one rank of "
        "its own to do the downloading.",
        "If `LOCAL_RANK` is 0 and the file is missing, download it. Then, outside any `if`, a barrier. Then "
        "load. Environment variables are strings.",
    ],
)
DOWNLOAD_SECONDS = 0.12


@load_on_every_node.starter
def rank_zero_downloads(path: Path, download: Callable[[Path], None]) -> Tensor:
    if not path.exists():
        if dist.get_rank() == 0:
            download(path)
        dist.barrier()
    return torch.load(path)


def _write_whole(tensor: Tensor, path: Path) -> None:
    draft = path.with_name(f"{path.name}.{dist.get_rank()}")
    torch.save(tensor, draft)
    draft.replace(path)


def _hurried_sleep(seconds: float) -> None:
    """To an answer that sleeps and hopes, the download then seems to take very long. Polling still works."""
    is_the_answer = threading.current_thread() is threading.main_thread()
    sleep(min(seconds, DOWNLOAD_SECONDS / 10) if is_the_answer else seconds)


def _nodes(answer: Answer, *cached: bool, late: bool = False) -> None:
    """One node for each entry of `cached`. With `late`, the last rank looks while a download is under way."""
    per_node = dist.get_world_size() // len(cached)
    node, local_rank = divmod(dist.get_rank(), per_node)
    path = Path(from_every_rank(tempfile.mkdtemp(dir=shared_folder()))[node * per_node], "data.pt")
    data, downloads = torch.arange(7.0), []

    def download(path: Path) -> None:
        downloads.append(node)
        _write_whole(data[:2], Path(path))
        sleep(DOWNLOAD_SECONDS)
        _write_whole(data, Path(path))

    if cached[node] and local_rank == 0:
        _write_whole(data, path)
    dist.barrier()
    if late and dist.get_rank() == dist.get_world_size() - 1:
        sleep(DOWNLOAD_SECONDS / 2)
    mistake, message = "out_of_step", OUT_OF_STEP
    if not all(cached):
        mistake = "barrier_for_some"
        message = (
            "This would hang: only some ranks reach a collective. They differ in their numbers, and also in "
            "what they find on disk, which depends on the node and on the moment."
        )
    place = {"LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": per_node, "GROUP_RANK": node}
    variables = {name: str(value) for name, value in place.items()}
    with mock.patch.dict(os.environ, variables), mock.patch("time.sleep", _hurried_sleep):
        loaded = in_lockstep(answer, mistake, message, path, download, errors=(FileNotFoundError,))
    made = [number for theirs in from_every_rank(downloads) for number in theirs]
    counts = [made.count(number) for number in range(len(cached))]
    seen = f"had the file, by node: {list(cached)}; downloads: {counts}"
    needless = any(count for count, had in zip(counts, cached, strict=True) if had)
    require(not needless, "downloads_again", "A node that has the file downloads it again.", seen)
    message = "Several ranks of one node download the file, and so write over each other."
    require(max(counts) <= 1, "downloads_twice", message, seen)
    message = (
        "A node that lacks the file never downloads it. Each node needs a rank of its own for that. If you "
        "use `LOCAL_RANK`, remember that it is a string."
    )
    require(sum(counts) == cached.count(False), "node_left_out", message, seen)
    require(path.exists(), "not_kept", "The file should be at `path` afterwards, for the next run.")
    require(
        loaded is not None, "no_return", "Your function returns None. Every rank should return the tensor."
    )
    message = (
        "A rank reads the file before its download has finished. A file can exist, and not yet be whole."
    )
    too_early = isinstance(loaded, str) or (isinstance(loaded, Tensor) and torch.equal(loaded, data[:2]))
    require(not too_early, "reads_too_early", message)


@load_on_every_node.case("two nodes that both have the file", ranks=4)
def both_cached(answer: Answer, draw: Draw) -> None:
    _nodes(answer, True, True)


@load_on_every_node.case("two nodes, and only the first has the file", ranks=4)
def first_cached(answer: Answer, draw: Draw) -> None:
    _nodes(answer, True, False)


@load_on_every_node.case("four nodes, of which two have the file", ranks=4)
def small_nodes(answer: Answer, draw: Draw) -> None:
    _nodes(answer, False, False, True, True)


@load_on_every_node.case("one node without the file, and a rank that comes late", ranks=4)
def latecomer(answer: Answer, draw: Draw) -> None:
    _nodes(answer, False, late=True)
