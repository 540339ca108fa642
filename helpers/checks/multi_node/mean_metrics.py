from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.checks.multi_node.ranks import OUT_OF_STEP, RANK_SECONDS, from_every_rank
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.reference import multi_node as reference

mean_metrics = Exercise(
    reference.mean_metrics,
    stays_on_cpu="It is given Python numbers, and so has no device to follow.",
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


def _means(answer: Answer, draw: Draw, *everyones: dict[str, float]) -> Any:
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


FIRST, LAST = {"loss": 1.0, "top1": 0.5}, {"loss": 4.5, "top1": 0.75}
add_case = mean_metrics.cases_run_by(_means, ranks=3)
same_names = add_case("the same names on every rank", FIRST, {"loss": 2.0, "top1": 0.25}, LAST)


@mean_metrics.edge_case("a metric that rank 0 lacks", explains_crash=True, ranks=3)
def extra_name(answer: Answer, draw: Draw) -> Any:
    """It works when all ranks have the same names, but not when one lacks a name. Every rank returns every
    name, with its mean over the ranks that have it."""
    return _means(answer, draw, {"loss": 1.0}, {"loss": 2.0, "skipped": 3.0}, {"loss": 4.5, "skipped": 8.0})


@mean_metrics.edge_case("the same names in another order", control=same_names, ranks=3)
def matched_by_order(answer: Answer, draw: Draw) -> Any:
    """It works when the dicts have the same order, but not when their orders differ. Collectives are matched
    by their order alone, and know nothing of names."""
    return _means(answer, draw, FIRST, {"top1": 0.25, "loss": 2.0}, LAST)


add_case(
    "names that no one rank has all of, a zero, and an empty dict",
    {"loss": 1.0, "drift": 0.0},
    {},
    {"drift": -3.0, "norm": 7.0},
)
add_case("an empty dict on every rank", {}, {}, {})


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
    is_mixed = is_judged and any(abs(means.get(name, own) - own) > 0.01 for name, own in metrics.items())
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
