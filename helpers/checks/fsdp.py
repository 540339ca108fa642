import copy
import gc
import math
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.tensor import DTensor

from helpers.gpt import GPT, next_token_loss
from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.grading.probes import Traffic
from helpers.grading.sharded import RankBytes, bytes_sent
from helpers.ranks import run_ranks
from helpers.reference import fsdp as reference

RANK_SECONDS = 40
BY_HAND = Bar(
    ["ZeroRedundancyOptimizer", "DistributedDataParallel", "fully_shard", "DTensor"],
    "Build it from the collectives.",
)
BILLION = 10**9


def _close(actual: Tensor, expected: Tensor) -> bool:
    return actual.shape == expected.shape and torch.allclose(actual, expected, rtol=1e-4, atol=1e-5)


def _compared(actual: Tensor, expected: Tensor) -> str:
    """The numbers at the place where two tensors of one shape differ most."""
    worst = (actual - expected).abs().nan_to_num(math.inf).argmax()
    return (
        f"at the worst entry: expected {expected.flatten()[worst]:.4g}, yours {actual.flatten()[worst]:.4g}"
    )


def _everyones(tensor: Tensor) -> list[Tensor]:
    found = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(found, tensor.detach())
    return found


ranks_to_fit = Exercise(
    reference.ranks_to_fit,
    hints=[
        "Which of the 16 bytes does a rank hold however many ranks there are?",
        "Take the part that is not sharded off the budget. What is left has to hold a share of the rest.",
        "Split the bytes into whole and sharded. Return 1 if both fit, and None if the whole part leaves no "
        "room. Otherwise divide the sharded bytes by the room, and round up.",
    ],
)


def _fitting(answer: Answer, *arguments: int) -> None:
    message = (
        "You return None, but enough ranks can fit this model. Only the bytes that stay whole at this "
        "stage can rule that out."
    )
    found = answer.run(answer.function, *arguments)
    require(found is not None, "says_impossible", message, f"ranks_to_fit{arguments}")
    answer(*arguments)


@ranks_to_fit.case("stages 1, 2 and 3")
def every_stage(answer: Answer, draw: Draw) -> None:
    for stage in (1, 2, 3):
        _fitting(answer, 9 * BILLION, stage, 79 * BILLION)
        _fitting(answer, 5 * BILLION, stage, 43 * BILLION)


@ranks_to_fit.case(
    "a budget that is met exactly",
    cause="It goes wrong when the shares fill the budget exactly. A rank may use its whole budget.",
    control=every_stage,
)
def exact_fit(answer: Answer, draw: Draw) -> None:
    for stage, budget in ((1, 1000), (2, 700), (3, 400)):
        _fitting(answer, 100, stage, budget)


@ranks_to_fit.case(
    "hardly any room for the shards",
    cause="It goes wrong when the budget leaves hardly any room for the shards. Shares divide even into "
    "fractions of a byte, and there is no limit on the number of ranks.",
    control=exact_fit,
)
def little_room(answer: Answer, draw: Draw) -> None:
    for stage, budget in ((1, 801), (2, 401), (3, 7)):
        _fitting(answer, 100, stage, budget)


@ranks_to_fit.case(
    "a model that fits on one rank",
    cause="It goes wrong when the whole model fits on one rank. The answer is then 1, at every stage, 0 too.",
    control=exact_fit,
    explains_crash=True,
)
def fits_alone(answer: Answer, draw: Draw) -> None:
    for stage in range(4):
        _fitting(answer, 100, stage, 1600)
        _fitting(answer, 100, stage, 5000)


@ranks_to_fit.case(
    "a model that no number of ranks can fit",
    cause="If the part that stays whole fills the budget, or more, no number of ranks helps. Return None.",
    control=fits_alone,
    explains_crash=True,
)
def never_fits(answer: Answer, draw: Draw) -> None:
    for stage, budget in ((0, 1599), (1, 700), (1, 800), (2, 399), (2, 400), (3, 0)):
        answer(100, stage, budget)


@ranks_to_fit.slips(
    rounds_down="You round down, so each rank needs a little more than its budget.",
    shards_everything="You divide all 16 bytes at every stage. Only stage 3 does that.",
    one_moment="You count 4 bytes of optimizer state. AdamW keeps two float32 numbers for each parameter.",
    forgets_whole_part="You give the whole budget to the sharded part. What stays whole needs room too.",
)
def slipped_ranks(slip: str, parameters: int, stage: int, budget: int) -> int | None:
    each = {"shards_everything": (0, 16, 16, 16), "one_moment": (0, 4, 8, 12)}.get(slip, (0, 8, 12, 16))
    sharded = each[stage] * parameters
    room = budget - (each[3] * parameters - sharded) * (slip != "forgets_whole_part")
    if room >= sharded:
        return 1
    rounded = math.floor if slip == "rounds_down" else math.ceil
    return rounded(sharded / room) if sharded and room > 0 else None


predicted_gathers = Prediction(
    reference.predicted_gathers,
    hints=[
        "Follow one unit through a step. When does it need its whole weight? What happens to its gradient?",
        "The root is a unit too, but it stays gathered from the forward pass to the backward pass.",
        "Count the collectives. On a ring, an all-gather or a reduce-scatter of S bytes in all costs each "
        "rank S × (n - 1) / n. Rows are cut as `chunk` cuts them.",
    ],
)


def _watch_fsdp() -> dict[str, int]:
    mesh = init_device_mesh("cpu", (4,))

    def passes(count: int, reshard: bool) -> tuple[Counter[str], int]:
        model = nn.Sequential(*(nn.Linear(8, 8, bias=False) for _ in range(6)))
        for layer in model[:5]:
            fully_shard(layer, mesh=mesh, reshard_after_forward=reshard)
        fully_shard(model, mesh=mesh)
        with Traffic() as traffic:
            for _ in range(count):
                model(torch.ones(2, 8)).sum().backward()
        kinds = Counter(
            "gather" if "gather" in message.operation else "scatter" for message in traffic.messages
        )
        return kinds, bytes_sent(traffic.messages, 4)

    kinds, sent = passes(1, True)
    uneven: Any = fully_shard(nn.Linear(2, 13), mesh=mesh)
    return {
        "gathers": kinds["gather"],
        "scatters": kinds["scatter"],
        "bytes": sent,
        "bytes_without_resharding": passes(1, False)[1],
        "accumulated_scatters": passes(3, True)[0]["scatter"],
        "last_rows": len(uneven.weight.to_local()),
    }


@cache
def _fsdp_counts() -> dict[str, int]:
    return run_ranks(_watch_fsdp, 4, patience=RANK_SECONDS)[-1]


def _fsdp_count(name: str) -> int:
    return _fsdp_counts()[name]


_EXPLANATIONS = {
    "gathers": "A unit that frees its weight after the forward pass needs it again. Does the root?",
    "scatters": "Each unit's gradient is complete once in a backward pass, and the root is a unit too.",
    "bytes": "Add up both kinds of collective. In each, a rank sends all but one share of the layer.",
    "bytes_without_resharding": "A unit that keeps its weight has nothing to fetch for the backward pass.",
    "accumulated_scatters": "By default a rank keeps no whole gradients, so it saves none up for later.",
    "last_rows": "The rows are cut by `chunk`, not `tensor_split`: the first ranks' share is rounded up.",
}
for _key, (_name, _why) in zip(reference.predicted_gathers(), _EXPLANATIONS.items(), strict=True):
    predicted_gathers.item(_key, _name, partial(_fsdp_count, _name), _why)


ShardedOptimizer = Exercise(
    reference.ShardedOptimizer,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "The lesson did it for one matrix whose rows divide evenly. Can you make a list of the trainable "
        "parameters look like that?",
        "Join everything into one vector, and pad it to a multiple of the world size. A slice of that vector "
        "keeps all of it alive, unless you clone the slice.",
        "Give the inner optimizer one tensor, your share of the vector. In `step`, cut the gradients "
        "the same way, reduce-scatter, divide, step, all-gather, and copy each piece into its parameter.",
    ],
)


def _train_sharded(answer: Answer, draw: Draw, model: nn.Module, kind: Any, **options: float) -> None:
    ranks = dist.get_world_size()
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), 0)
    # Beside the right run go two wrong ones, whose weights give their mistakes away.
    runs = {name: copy.deepcopy(model) for name in ("mean", "sum", "own")}
    plain = {name: kind(run.parameters(), **options) for name, run in runs.items()}
    gradients = [[draw(*p.shape) for p in model.parameters()] for _ in range(3)]
    expected = [_plain_step(runs, plain, step) for step in gradients]
    start, trained = _flat(model), sum(p.nbytes for p in model.parameters() if p.requires_grad)
    weights = []
    with _new_count(model.parameters()) as memory, Traffic() as traffic:
        optimizer = answer(model.parameters(), kind, **options)
        traffic.messages.clear()
        for step in gradients:
            for parameter, gradient in zip(model.parameters(), step, strict=True):
                parameter.grad = gradient.clone() if parameter.requires_grad else None
            with answer.running():
                optimizer.step()
                optimizer.zero_grad()
            weights.append(_flat(model).tolist())
        held, limit = _held(memory) - start.nbytes, round(4.2 * trained / ranks)
    _require_same_weights([torch.tensor(step) for step in weights], expected, start)
    cleared = all(p.grad is None for p in model.parameters())
    message = "After `zero_grad`, the model still has gradients. (A generator can be gone through only once.)"
    require(cleared, "keeps_gradients", message)
    require(
        held <= limit,
        "holds_too_much",
        "Between steps, a rank holds more than its share. State for every weight does that, and so does a "
        "slice, which keeps its whole vector alive.",
        f"beside the model: {held:,} bytes, and the limit is {limit:,}",
    )
    sent, allowed = bytes_sent(traffic.messages, ranks) // 3, round(2.1 * trained * (ranks - 1) / ranks)
    require(
        sent <= allowed,
        "sends_too_much",
        "A step sends more than DDP's all-reduce would. A rank needs the mean of its own share only.",
        f"{sent:,} bytes a step, and the limit is {allowed:,}",
    )


def _new_count(held: Iterable[Tensor] = ()) -> RankBytes:
    gc.freeze()  # So that a collection on this rank need not visit all of PyTorch.
    return RankBytes(held)


def _held(memory: RankBytes) -> int:
    """Garbage in a cycle is not held."""
    gc.collect()
    return memory.now


def _flat(model: nn.Module) -> Tensor:
    return torch.cat([p.detach().flatten() for p in model.parameters()])


def _plain_step(runs: dict[str, Any], optimizers: dict[str, Any], own: list[Tensor]) -> dict[str, Tensor]:
    totals = [torch.stack(_everyones(gradient)).sum(0) for gradient in own]
    given = {"mean": [total / dist.get_world_size() for total in totals], "sum": totals, "own": own}
    for name, model in runs.items():
        for parameter, gradient in zip(model.parameters(), given[name], strict=True):
            parameter.grad = gradient.clone() if parameter.requires_grad else None
        optimizers[name].step()
    return {name: _flat(model) for name, model in runs.items()}


def _require_same_weights(weights: list[Tensor], expected: list[dict[str, Tensor]], start: Tensor) -> None:
    first, right = weights[0], expected[0]["mean"]
    if not _close(first, right):
        moved = first != start
        message = (
            "The model's weights do not change. Copy the new values into the parameters that you were given."
        )
        require(moved.any(), "never_writes_back", message)
        message = "The step is that of the summed gradients. Divide by the world size."
        evidence = _compared(first, right)
        require(not _close(first, expected[0]["sum"]), "sums_gradients", message, evidence)
        message = (
            "Some weights are updated rightly, and the rest not at all. Every rank needs the new values "
            "of all the shares."
        )
        require(not _close(first[moved], right[moved]), "never_gathers", message, evidence)
        message = "A rank updates weights with its own gradient. It needs the mean over the ranks."
        own = torch.isclose(first, expected[0]["own"], rtol=1e-6, atol=1e-7) & moved
        require(own.sum() < 0.2 * len(own), "own_gradient", message, evidence)
    for step, (actual, runs) in enumerate(zip(weights, expected, strict=True)):
        require(
            _close(actual, runs["mean"]),
            "later_steps_differ" if step else "first_step_differs",
            "The first step is right, but a later one is not. The optimizer's state must last from step to "
            "step, with all its options, and the gradients must not."
            if step
            else "After one step, the weights are not those of one process. Check that options are passed "
            "on, and that each share goes back where it came from.",
            f"largest difference after step {step + 1}: {(actual - runs['mean']).abs().max():.2g}",
        )


@ShardedOptimizer.case("SGD with momentum, on one matrix that three ranks divide", ranks=3)
def one_matrix(answer: Answer, draw: Draw) -> None:
    _train_sharded(answer, draw, nn.Linear(20, 30, bias=False), torch.optim.SGD, lr=0.1, momentum=0.9)


@ShardedOptimizer.case(
    "AdamW, on one large layer and a small one, in sizes that do not divide",
    cause="SGD works on one matrix that divides evenly, but AdamW on several parameters, in sizes that do "
    "not divide, does not. A collective needs shares of equal size.",
    control=one_matrix,
    explains_crash=True,
    ranks=3,
)
def uneven_sizes(answer: Answer, draw: Draw) -> None:
    model = nn.Sequential(nn.Linear(41, 37), nn.Linear(37, 2))
    _train_sharded(answer, draw, model, torch.optim.AdamW, lr=0.1, eps=1e-3, weight_decay=0.2)


@ShardedOptimizer.case(
    "a frozen layer, on four ranks",
    cause="It goes wrong for a model with a frozen layer. A frozen parameter has no gradient, and stays "
    "as it is.",
    control=uneven_sizes,
    explains_crash=True,
    ranks=4,
)
def frozen_layer(answer: Answer, draw: Draw) -> None:
    model = nn.Sequential(nn.Linear(5, 41), nn.Linear(41, 7).requires_grad_(False), nn.Linear(41, 37))
    _train_sharded(answer, draw, model, torch.optim.AdamW, lr=0.1, eps=1e-3, weight_decay=0.2)


GatheredLinear = Exercise(
    reference.GatheredLinear,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "Write the two gradients of `x @ weight.T` as in chapter 06. Which of them needs the weight?",
        "Save the shard, not the weight, and gather again in `backward`. Every rank computes a gradient for "
        "all the rows, from its own `x`, and wants the mean for a few of them.",
        "Forward: all-gather, join, multiply. Backward: gather for the gradient of `x`. Flatten the batch "
        "axes for that of the weight, cut it by rows, reduce-scatter, and divide.",
    ],
)


def _through_gathered(answer: Answer, draw: Draw, *batch: int, rows: int, inputs: int) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    x, shard = draw(*batch, inputs).requires_grad_(), draw(rows, inputs).requires_grad_()
    weight, grad_out = torch.cat(_everyones(shard)).requires_grad_(), draw(*batch, rows * ranks)
    expected = x @ weight.T
    grad_x, grad_weight = torch.autograd.grad(expected, (x, weight), grad_out)
    own, total = (
        grad_weight.chunk(ranks)[rank],
        sum(_everyones(grad_weight), torch.zeros(())).chunk(ranks)[rank],
    )
    function: Any = answer.function
    limit = x.nbytes + expected.nbytes + shard.nbytes
    with _new_count() as memory, Traffic() as traffic:
        y = answer.run(lambda: function.apply(x, shard))
        is_right = isinstance(y, Tensor) and _close(y, expected)
        message = "The output is not `x @ weight.T`, with the ranks' rows joined in order of rank."
        # The backward pass has collectives, so all the ranks must agree on whether to go on.
        between, messages = (
            _held(memory),
            len(traffic.messages),
        )
        require(all(_everyones(torch.tensor(float(is_right)))), "wrong_output", message)
        del traffic.messages[messages:]
        answer.run(y.backward, grad_out)
        after = _held(memory)
    require(
        x.grad is not None and shard.grad is not None, "no_gradient", "`backward` must return both gradients."
    )
    assert x.grad is not None and shard.grad is not None
    message = (
        "The gradient of `x` is wrong. It needs the whole weight, and no averaging: `x` is this rank's own."
    )
    require(_close(x.grad, grad_x), "wrong_input_gradient", message, _compared(x.grad, grad_x))
    evidence = _compared(shard.grad, total / ranks)
    message = "The shard's gradient comes from this rank's `x` alone. The other ranks used these rows too."
    require(
        not _close(shard.grad, own) and not _close(shard.grad, own / ranks), "own_gradient", message, evidence
    )
    message = "The shard's gradient is the sum over the ranks. Divide by the world size."
    require(not _close(shard.grad, total), "sums_gradients", message, evidence)
    message = "The shard's gradient is not this rank's rows of the mean gradient of the weight."
    require(_close(shard.grad, total / ranks), "wrong_shard_gradient", message, evidence)
    message = (
        "The gathered weight stays in memory after `forward`. Keep the shard, and gather again in `backward`."
    )
    require(
        between <= limit, "keeps_weight", message, f"{between:,} new bytes held, and the limit is {limit:,}"
    )
    message = (
        "A whole weight or a whole gradient stays in memory after `backward`. A view of a few rows keeps "
        "all of it alive."
    )
    require(after <= 2 * limit, "keeps_gradient", message, f"{after:,} new bytes held")
    sent, allowed = bytes_sent(traffic.messages, ranks), 3 * (ranks - 1) * shard.nbytes
    message = (
        "You send more than two all-gathers and a reduce-scatter. A rank needs the sum of its rows only."
    )
    require(sent <= allowed, "sends_too_much", message, f"{sent:,} bytes, and the limit is {allowed:,}")


@GatheredLinear.case("a batch of vectors, on three ranks", ranks=3)
def vectors(answer: Answer, draw: Draw) -> None:
    _through_gathered(answer, draw, 2, rows=20, inputs=50)


@GatheredLinear.case(
    "a batch of sequences",
    cause="One batch axis works, but two do not. The weight's gradient sums over all of them.",
    control=vectors,
    explains_crash=True,
    ranks=3,
)
def more_batch_axes(answer: Answer, draw: Draw) -> None:
    _through_gathered(answer, draw, 2, 3, rows=7, inputs=5)


@GatheredLinear.case(
    "three batch axes, the first of size 1",
    cause="One and two batch axes work, but three, of which the first has size 1, do not. `x` may have any "
    "number of them.",
    control=more_batch_axes,
    explains_crash=True,
    ranks=3,
)
def three_batch_axes(answer: Answer, draw: Draw) -> None:
    _through_gathered(answer, draw, 1, 2, 3, rows=7, inputs=5)


@GatheredLinear.case("two ranks", ranks=2)
def two_ranks(answer: Answer, draw: Draw) -> None:
    _through_gathered(answer, draw, 3, rows=4, inputs=5)


load_sharded_gpt = Exercise(
    reference.load_sharded_gpt,
    seconds=60,
    compared=False,
    hints=[
        "There are three moments at which a rank could hold the whole model: building, loading and training.",
        "A model on the meta device has no bytes, and can be sharded there. What is gathered at once is one "
        "unit, so the units have to be small.",
        "Each step must come before the one that would cost memory without it: sharding before there is any "
        "memory, and memory before there are values to put in it.",
    ],
)
LOADING_BUDGET, STEP_BUDGET = 0.6, 1.6


@load_sharded_gpt.starter
def given(config: dict[str, int], folder: str, mesh: Any) -> nn.Module:
    model = GPT(**config)
    dcp.load(model.state_dict(), checkpoint_id=folder)
    fully_shard(model, mesh=mesh)
    return model


@load_sharded_gpt.case("a GPT of four blocks, on four ranks", ranks=4)
def within_budget(answer: Answer, draw: Draw) -> None:
    config = {"vocab": 21, "context": 4, "width": 64, "heads": 2, "layers": 4}
    mesh = init_device_mesh("cpu", (4,))
    torch.manual_seed(24)
    whole, windows = GPT(**config), torch.randint(21, (4, 1, 3))
    size = sum(p.nbytes for p in whole.parameters())
    with tempfile.TemporaryDirectory() as folder:
        dcp.save(whole.state_dict(), checkpoint_id=folder, no_dist=True)
        with RankBytes() as memory:
            with answer.running(watched=False):
                model = answer.function(config, folder, mesh)
            loading = memory.peak
            _require_loaded(model, whole)
            with answer.running(watched=False):
                next_token_loss(model, windows[dist.get_rank()]).backward()
    message = (
        "A rank holds too much before training begins. There is no room to build or load the whole model "
        "on it, even for a moment."
    )
    evidence = f"peak: {loading / size:.2f} times the weights, and the budget is {LOADING_BUDGET}"
    require(loading <= LOADING_BUDGET * size, "whole_while_loading", message, evidence)
    is_one_unit = sum(isinstance(module, FSDPModule) for module in model.modules()) == 1
    why = (
        "The root is your only unit."
        if is_one_unit
        else "A unit is gathered whole, and stays so until it is resharded."
    )
    message = f"A rank holds too much during a step, with too many blocks gathered at once. {why}"
    evidence = f"peak: {memory.peak / size:.2f} times the weights, and the budget is {STEP_BUDGET}"
    require(memory.peak <= STEP_BUDGET * size, "gathers_too_much", message, evidence)
    next_token_loss(whole, windows.flatten(0, 1)).backward()
    for (name, parameter), expected in zip(model.named_parameters(), whole.parameters(), strict=True):
        is_right = parameter.grad is not None and _close(parameter.grad.to_local(), _my_rows(expected.grad))
        require(is_right, "wrong_gradients", f"The gradient of `{name}` is not that of one process.")


def _my_rows(tensor: Any) -> Tensor:
    return tensor.detach().chunk(dist.get_world_size())[dist.get_rank()]


def _require_loaded(model: Any, whole: nn.Module) -> None:
    is_gpt = isinstance(model, nn.Module) and list(model.state_dict()) == list(whole.state_dict())
    require(is_gpt, "not_the_model", "Return the GPT itself, with the parameters that `GPT(**config)` has.")
    for (name, parameter), expected in zip(model.named_parameters(), whole.parameters(), strict=True):
        message = f"`{name}` is not sharded, so nothing averages its gradient. Every parameter needs a unit."
        require(isinstance(parameter, DTensor), "not_sharded", message)
        require(
            not parameter.is_meta, "still_on_meta", f"`{name}` is still on the meta device, with no memory."
        )
        message = (
            f"`{name}` does not have the checkpoint's values. Load last, into the memory that it will keep."
        )
        require(torch.equal(parameter.to_local(), _my_rows(expected)), "not_loaded", message)
