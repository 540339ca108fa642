import io
import os
import shutil
import tempfile
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel as DDP

from tests.answers import right, wrong


def with_flaws(exercise, answer, *flaws):
    """`answer` is right with the flaw "", and each other flaw is named after its diagnosis."""
    for flaw in ("", *flaws):
        flawed = partial(answer, flaw)
        flawed.__name__ = f"{answer.__name__}_{flaw}"
        (wrong(exercise, flaw) if flaw else right(exercise))(flawed)


@right("drill_outcomes")
def in_capitals():
    return {
        "zero_grad is never called": "Resume",
        "the loss is not divided by accumulate": "Neither",
        "the optimizer's state is not saved": "Resume",
        "the clipping is inside the inner loop": "Split",
        "the targets are the inputs": "Neither",
        "the schedule counts micro-batches, from 0 at each launch": "Both",
    }


@right("rows_for_step")
def row_by_row(n, batch, step, seed):
    places = (divmod(p, n) for p in range(step * batch, (step + 1) * batch))
    return torch.tensor([np.random.default_rng((seed, e)).permutation(n)[i] for e, i in places]).long()


@wrong("rows_for_step", "replays_epochs")
def from_the_start(n, batch, step, seed):
    rows, epoch = [], 0
    while len(rows) < (step + 1) * batch:
        rows += np.random.default_rng([seed, epoch]).permutation(n).tolist()
        epoch += 1
    return torch.tensor(rows[step * batch : (step + 1) * batch])


@wrong("rows_for_step", "several_epochs")
def two_epochs(n, batch, step, seed):
    epoch, start = divmod(step * batch, n)
    both = np.concatenate([np.random.default_rng([seed, epoch + i]).permutation(n) for i in range(2)])
    return torch.from_numpy(both[start : start + batch]).long()


def divides_afterwards(flaw, model, optimizer, micro_batches, max_norm):
    totals = torch.zeros(2, dtype=torch.float64)
    for i, (x, y) in enumerate(micro_batches):
        if flaw == "skips_alone" and (y == -100).all():
            continue
        last = i == len(micro_batches) - 1 or flaw == "exchanges_often"
        with nullcontext() if last else model.no_sync():
            count = (y > 0 if flaw == "misses_id_zero" else y != -100).sum()
            if flaw == "no_targets":
                loss = F.cross_entropy(model(x).mT, y) * count
            else:
                loss = F.cross_entropy(model(x).mT, y, reduction="none").sum()
            loss.backward()
        totals += torch.tensor([loss.item(), count])
    dist.all_reduce(totals)
    if flaw == "clipping":
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    for p in model.parameters():
        p.grad *= dist.get_world_size() / totals[1].item()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    optimizer.zero_grad()
    return float(totals[0] / totals[1])


with_flaws(
    "shared_step",
    divides_afterwards,
    "skips_alone",
    "exchanges_often",
    "no_targets",
    "clipping",
    "misses_id_zero",
)


def by_sets(flaw, path, model, optimizer, recipe):
    try:
        saved = torch.load(path)
        if flaw != "other_file" and {"model", "optimizer", "step", "recipe"} - saved.keys():
            raise KeyError
    except FileNotFoundError:
        return 0
    except Exception as error:
        if flaw == "damaged_file" and not isinstance(error, RuntimeError):
            raise
        if flaw == "starts_over":
            return 0
        raise ValueError(f"cannot read {path.name}") from None
    if flaw == "loads_then_refuses":
        optimizer.load_state_dict(saved["optimizer"])
    frozen = (lambda value: value) if flaw == "list_added" else repr
    new, old = ({(k, frozen(v)) for k, v in each.items()} for each in (recipe, saved["recipe"]))
    changed = {"setting_dropped": new - old, "setting_added": old - new}.get(flaw, new ^ old)
    if flaw == "none_is_missing":
        changed = {k for k, _ in changed if recipe.get(k) != saved["recipe"].get(k)}
    if changed:
        raise ValueError(str(min(changed) if flaw == "names_too_few" else changed))
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"] + (flaw == "step_off_by_one")


with_flaws(
    "restore_run",
    by_sets,
    *[
        "damaged_file",
        "starts_over",
        "loads_then_refuses",
        "setting_dropped",
        "setting_added",
        "names_too_few",
        "none_is_missing",
        "list_added",
        "other_file",
        "step_off_by_one",
    ],
)


def saves_generators(flaw, model, optimizer, x, y, recipe, path, parts, accumulate, save_every):
    rank, world = dist.get_rank(), dist.get_world_size()
    ddp = DDP(model)
    step, losses = parts.restore_run(path, ddp.module, optimizer, recipe), []
    torch.manual_seed(recipe["seed"] * 100 + rank * (flaw != "ranks_share_masks"))
    if step and flaw != "dropout_not_resumed":
        torch.set_rng_state(torch.load(path)["generators"][rank])
    while step < recipe["steps"]:
        if flaw == "masks_repeat":
            torch.manual_seed(recipe["seed"] + step + rank)
        rows = parts.rows_for_step(n=len(x), batch=recipe["batch"], step=step, seed=recipe["seed"])
        mine = rows.tensor_split(world * accumulate)[rank::world]
        mine = rows.tensor_split(accumulate) if flaw == "rows_not_shared" else mine
        for group in optimizer.param_groups:
            group["lr"] = recipe["lr"] * (recipe["steps"] - step) / recipe["steps"]
        losses += [parts.shared_step(ddp, optimizer, [(x[r], y[r]) for r in mine], recipe["max_norm"])]
        step += 1
        if step % save_every == 0 or (step == recipe["steps"] and flaw != "saves_at_wrong_steps"):
            dist.all_gather_object(generators := [None] * world, torch.get_rng_state())
            if rank == 0:
                state = {"step": step, "recipe": recipe, "generators": generators}
                state |= {"optimizer": optimizer.state_dict()}
                state |= {"model": (ddp if flaw == "saves_wrapper" else model).state_dict()}
                torch.save(state, content := io.BytesIO())
                with open(draft := path if flaw == "saves_in_place" else f"{path}.tmp", "wb") as file:
                    file.write(content.getvalue())
                os.replace(draft, path)
            if flaw != "returns_early":
                dist.all_reduce(torch.zeros(1))
    return losses


with_flaws(
    "train_job",
    saves_generators,
    *["ranks_share_masks", "dropout_not_resumed", "masks_repeat", "rows_not_shared"],
    *["saves_at_wrong_steps", "saves_wrapper", "saves_in_place", "returns_early"],
)


def seeds_each_step(flaw, model, optimizer, x, y, recipe, path, parts, accumulate, save_every):
    rank, world, seed = dist.get_rank(), dist.get_world_size(), recipe["seed"]
    start = parts.restore_run(path, model, optimizer, recipe)
    ddp, losses = DDP(model), []
    for step in range(start, recipe["steps"]):
        for group in optimizer.param_groups:
            group["lr"] = recipe["lr"] * (1 - step / recipe["steps"])
        rows = parts.rows_for_step(len(x), recipe["batch"], step, seed + rank * (flaw == "rows_by_rank"))
        share = rows.tensor_split(world)[rank]
        mine = share.chunk(accumulate) if flaw == "micro_batch_count" else share.tensor_split(accumulate)
        if flaw == "unequal_pieces":
            mine = rows.tensor_split(world * accumulate)[rank * accumulate : (rank + 1) * accumulate]
        if flaw == "ranks_share_masks":
            torch.manual_seed(seed * (step * world + rank + 1))
        else:
            torch.manual_seed(
                hash(f"{seed}-{step}-{rank}" if flaw == "seeds_by_hash" else (seed, step, rank))
            )
        losses.append(parts.shared_step(ddp, optimizer, [(x[r], y[r]) for r in mine], recipe["max_norm"]))
        is_due = (step + 1) % save_every == 0 or step + 1 == recipe["steps"]
        if is_due and (rank == 0 or flaw == "every_rank_saves"):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            with tempfile.TemporaryDirectory(
                dir=None if flaw == "draft_elsewhere" else path.parent
            ) as folder:
                torch.save({**state, "step": step + 1, "recipe": recipe}, draft := f"{folder}/draft")
                if flaw == "checkpoint_vanishes":
                    path.unlink(missing_ok=True)
                (shutil.copy if flaw == "saves_in_place" else shutil.move)(draft, path)
    dist.barrier()
    return losses


with_flaws(
    "train_job",
    seeds_each_step,
    *["rows_by_rank", "micro_batch_count", "unequal_pieces", "ranks_share_masks", "seeds_by_hash"],
    *["every_rank_saves", "draft_elsewhere", "checkpoint_vanishes", "saves_in_place"],
)


@wrong("restore_run", "one_key_missing")
def looks_only_for_the_recipe(path, model, optimizer, recipe):
    if not path.exists():
        return 0
    try:
        saved = torch.load(path)
        old = saved["recipe"]
    except Exception:
        raise ValueError(f"cannot read {path}") from None
    if changed := [name for name in old | recipe if old.get(name, ...) != recipe.get(name, ...)]:
        raise ValueError(f"these differ: {changed}")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


@wrong("shared_step", "own_loss")
def mean_of_this_rank(model, optimizer, micro_batches, max_norm):
    optimizer.zero_grad()
    total = 0.0
    for x, y in micro_batches:
        loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten()) / len(micro_batches)
        loss.backward()
        total += loss.item()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    return total


def restore_with(flaw, path, model, optimizer, recipe):
    if not path.exists():
        return 0
    try:
        saved = torch.load(path)
    except Exception as error:
        raise ValueError(path) from error
    if flaw != "not_a_dict" and not isinstance(saved, dict):
        raise ValueError(path)
    keys = {"model", "optimizer", "step", "recipe"}
    if keys - saved.keys() or (flaw == "refuses_own_run" and not all(map(saved.get, keys))):
        raise ValueError(path)
    old = saved["recipe"]
    one_sided = [*(old.keys() ^ recipe.keys())]
    changed = [name for name in old.keys() & recipe.keys() if old[name] != recipe[name]]
    if one_sided or changed:
        raise ValueError(one_sided or changed if flaw == "names_too_few" else one_sided + changed)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


with_flaws("restore_run", restore_with, "not_a_dict", "refuses_own_run", "names_too_few")


@right("train_job")
def saves_by_keyword(model, optimizer, x, y, recipe, path, parts, accumulate, save_every):
    rank, ranks, steps = dist.get_rank(), dist.get_world_size(), recipe["steps"]
    start, wrapped, losses = parts.restore_run(path, model, optimizer, recipe), DDP(model), []
    for step in range(start, steps):
        rows = parts.rows_for_step(n=len(x), batch=recipe["batch"], step=step, seed=recipe["seed"])
        pieces = [(x[few], y[few]) for few in rows.tensor_split(ranks)[rank].tensor_split(accumulate)]
        for group in optimizer.param_groups:
            group["lr"] = recipe["lr"] * (1 - step / steps)
        torch.manual_seed(hash((recipe["seed"], step, rank)))
        losses.append(parts.shared_step(wrapped, optimizer, pieces, max_norm=recipe["max_norm"]))
        if rank == 0 and ((step + 1) % save_every == 0 or step + 1 == steps):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "recipe": recipe}
            torch.save(obj=state | {"step": step + 1}, f=f"{path}.draft")
            os.replace(src=f"{path}.draft", dst=path)
    dist.barrier()
    return losses
