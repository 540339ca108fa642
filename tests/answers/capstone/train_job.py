import io
import os
import shutil
import tempfile

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP

from tests.answers import right
from tests.answers.variants import PASSES, variants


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
                dist.all_reduce(torch.zeros(1, device="cpu" if flaw == "cpu_only" else x.device))
    return losses


variants(
    "train_job",
    saves_generators,
    no_flaw=PASSES,
    ranks_share_masks="ranks_share_masks",
    dropout_not_resumed="dropout_not_resumed",
    masks_repeat="masks_repeat",
    rows_not_shared="rows_not_shared",
    saves_at_wrong_steps="saves_at_wrong_steps",
    saves_wrapper="saves_wrapper",
    saves_in_place="saves_in_place",
    returns_early="returns_early",
    cpu_only="cpu_only",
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


variants(
    "train_job",
    seeds_each_step,
    no_flaw=PASSES,
    rows_by_rank="rows_by_rank",
    micro_batch_count="micro_batch_count",
    unequal_pieces="unequal_pieces",
    ranks_share_masks="ranks_share_masks",
    seeds_by_hash="seeds_by_hash",
    every_rank_saves="every_rank_saves",
    draft_elsewhere="draft_elsewhere",
    checkpoint_vanishes="checkpoint_vanishes",
    saves_in_place="saves_in_place",
)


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
