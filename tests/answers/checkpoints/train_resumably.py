import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variant


# ---- train_resumably
def resumable(model, optimizer, scheduler, x, y, batch_size, steps, path, bug=""):
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    done, left = 0, torch.empty(0, dtype=torch.long)
    if path.exists():
        saved = torch.load(path)
        for name, part in parts.items():
            if bug != f"no_{name}":
                part.load_state_dict(saved[name])
        done, left = saved["done"], left if bug == "no_place" else saved["left"]
        if bug != "no_rng":
            torch.set_rng_state(saved["rng"])
        if bug == "extra_draw":
            torch.randperm(len(x))
    if bug != "no_train":
        model.train()
    start = done
    for _ in range(steps if bug == "steps_more" else steps - done):
        if len(left) < (batch_size if bug == "drop_last" else 1):
            same = torch.Generator().manual_seed(0) if bug == "same_order" else None
            left = torch.randperm(len(x), generator=same)
        batch, left = left[:batch_size], left[batch_size:]
        if bug != "no_zero":
            optimizer.zero_grad()
        F.cross_entropy(model(x[batch]), y[batch]).backward()
        if bug == "scheduler_early":
            scheduler.step()
        optimizer.step()
        if bug != "scheduler_early":
            scheduler.step()
        done += 1
    state = {name: part.state_dict() for name, part in parts.items()}
    state |= {"done": done - start if bug == "local_count" else done, "left": left}
    if bug == "saves_steps":
        state["done"] = steps
    if bug == "numpy_state":
        state["numpy"] = np.random.get_state()
    torch.save(state | {"rng": torch.get_rng_state()}, path)


variant("train_resumably", PASSES, resumable, bug="")
for bug, mistake in {
    "no_model": "resumes_other_weights",  # The model is not loaded.
    "no_optimizer": "resumes_other_moments",  # The optimizer is not loaded.
    "no_scheduler": "resumes_other_rate",  # The scheduler is not loaded.
    "no_place": "resumes_other_place",  # A resume starts a new epoch.
    "no_rng": "resumes_other_shuffle",  # The global generator is not restored.
    "extra_draw": "resumes_other_shuffle",  # Draws a permutation after restoring the generator.
    "no_train": "not_in_train_mode",  # Does not switch to training mode.
    "steps_more": "restarts_count",  # Takes `steps` more steps.
    "drop_last": "wrong_epochs",  # Drops the short batch.
    "same_order": "no_shuffle",  # Every epoch has the same order.
    "no_zero": "wrong_gradient",  # No zero_grad.
    "scheduler_early": "wrong_schedule",  # The scheduler steps before the optimizer.
    "local_count": "restarts_count",  # Saves only this call's number of steps.
    # Saves `steps` as the count, which is wrong when the file is already further on.
    "saves_steps": "restarts_count",
    "numpy_state": "unsafe_file",  # Saves NumPy's state, which weights_only refuses.
}.items():
    variant("train_resumably", mistake, resumable, bug=bug)


def with_loader(model, optimizer, scheduler, x, y, batch_size, steps, path, bug=""):
    parts, done, shuffler = (model, optimizer, scheduler), 0, torch.Generator().manual_seed(7)
    start = shuffler.get_state()
    if path.exists():
        *states, done, start, rng = torch.load(path, map_location="cpu")
        for part, state in zip(parts, states):
            part.load_state_dict(state)
        shuffler.set_state(start)
        torch.set_rng_state(rng)
    loader = DataLoader(TensorDataset(x, y), batch_size, shuffle=True, generator=shuffler)
    model.train()
    while done < steps:
        for inputs, targets in list(loader)[done % len(loader) :][: steps - done]:
            F.cross_entropy(model(inputs), targets).backward()
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
            done += 1
        if bug == "current" or (done % len(loader) == 0 and (bug != "boundary" or done < steps)):
            start = shuffler.get_state()
    torch.save([*(part.state_dict() for part in parts), done, start, torch.get_rng_state()], path)


variant("train_resumably", PASSES, with_loader, bug="")
# Saves the shuffler's present state, and not that at the epoch's start.
variant("train_resumably", "resumes_other_place", with_loader, bug="current")
# Stopped exactly at an epoch's end, it saves the finished epoch's shuffler state.
variant("train_resumably", "resumes_other_shuffle", with_loader, bug="boundary")


@right("train_resumably")
def resume_seed_per_step(model, optimizer, scheduler, x, y, batch_size, steps, path):
    parts, done, seed = (model, optimizer, scheduler), 0, random.randrange(2**30)
    if path.exists():
        *states, done, seed = torch.load(path)
        for part, state in zip(parts, states):
            part.load_state_dict(state)
    model.train()
    for step in range(done, steps):
        epoch, i = divmod(step, math.ceil(len(x) / batch_size))
        batch = np.random.default_rng([seed, epoch]).permutation(len(x))[i * batch_size :][:batch_size]
        torch.manual_seed(seed + step)
        optimizer.zero_grad()
        F.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step(), scheduler.step()
    torch.save([*(part.state_dict() for part in parts), max(done, steps), seed], path)


@wrong("train_resumably", "wrong_epochs")
def always_a_last_batch(model, optimizer, scheduler, x, y, batch_size, steps, path):
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    done, unseen = (0, torch.empty(0, dtype=torch.int64))
    if path.exists():
        saved = torch.load(path, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        done, unseen = (saved["done"], saved["unseen"])
        torch.set_rng_state(saved["generator"])
    model.train()
    while done < steps:
        if done % (len(y) // batch_size + 1) == 0:
            unseen = torch.randperm(len(y))
        batch, unseen = (unseen[:batch_size], unseen[batch_size:])
        optimizer.zero_grad()
        F.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
        scheduler.step()
        done += 1
    states = {name: part.state_dict() for name, part in parts.items()}
    torch.save(states | {"done": done, "unseen": unseen, "generator": torch.get_rng_state()}, path)
