import copy
import io
import math
import os
import random
import re
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.answers import right, wrong

# ---- loads_safely
LOADS = {
    "float(np.mean(losses))": "loads",
    "np.array(losses).min()": "refused",
    "list(model.parameters())": "loads",
    "optimizer.param_groups": "loads",
    "shuffler": "refused",
    "np.random.default_rng(0).bit_generator.state": "loads",
    'Path("data") / "train.csv"': "refused",
}


@right("loads_safely")
def loads_first():
    return dict(LOADS)


@right("loads_safely")
def loads_sorted():
    return dict(sorted(LOADS.items()))


@wrong("loads_safely", "bit_generator")
def loads_numpy_state_refused():
    """Thinks that every NumPy generator state is refused, as in the lesson."""
    return LOADS | {"np.random.default_rng(0).bit_generator.state": "refused"}


@wrong("loads_safely", "parameters")
def loads_parameters_refused():
    """Thinks a Parameter is not a tensor."""
    return LOADS | {"list(model.parameters())": "refused"}


@wrong("loads_safely", "generator")
def loads_generator():
    """Thinks that a torch.Generator loads."""
    return LOADS | {"shuffler": "loads"}


# ---- EarlyStopping
@right("EarlyStopping")
class StopFirst:
    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta, self.best, self.bad = patience, min_delta, math.inf, 0

    def better(self, loss):
        return loss < self.best - self.min_delta

    def snapshot(self, model):
        return copy.deepcopy(model.state_dict())

    def update(self, loss, model):
        if self.better(loss):
            self.best, self.bad, self.state = loss, 0, self.snapshot(model)
        else:
            self.bad += 1
        return self.bad >= self.patience

    def restore(self, model):
        model.load_state_dict(self.state)


@right("EarlyStopping")
class StopFiniteAndBytes(StopFirst):
    def better(self, loss):
        return math.isfinite(loss) and self.best - loss > self.min_delta

    def snapshot(self, model):
        file = io.BytesIO()
        torch.save(model.state_dict(), file)
        return file.getvalue()

    def restore(self, model):
        model.load_state_dict(torch.load(io.BytesIO(self.state)))


@wrong("EarlyStopping", "nothing_restored")
class StopNoCopy(StopFirst):
    """A shallow copy of the state dict."""

    def snapshot(self, model):
        return model.state_dict().copy()


@wrong("EarlyStopping", "only_parameters")
class StopNoBuffers(StopFirst):
    """Copies only the parameters."""

    def snapshot(self, model):
        return model.state_dict() | {k: v.detach().clone() for k, v in model.named_parameters()}


@wrong("EarlyStopping", "flat")
class StopTies(StopFirst):
    """A tie counts as an improvement."""

    def better(self, loss):
        return loss <= self.best - self.min_delta


@wrong("EarlyStopping", "not_a_number")
class StopNanImproves(StopFirst):
    """A negated comparison lets NaN through."""

    def better(self, loss):
        return not loss >= self.best - self.min_delta


@wrong("EarlyStopping", "adds_delta")
class StopDeltaSign(StopFirst):
    """Adds min_delta."""

    def better(self, loss):
        return loss < self.best + self.min_delta


@wrong("EarlyStopping", "small_gains")
class StopRelative(StopFirst):
    """min_delta is taken as a fraction."""

    def better(self, loss):
        return loss < self.best * (1 - self.min_delta)


@wrong("EarlyStopping", "waits_too_long")
class StopLate(StopFirst):
    """Uses > patience."""

    def update(self, loss, model):
        super().update(loss, model)
        return self.bad > self.patience


@wrong("EarlyStopping", "carrying_on")
class StopEqualOnly(StopFirst):
    """Uses == patience, so goes back to False on the next bad epoch."""

    def update(self, loss, model):
        super().update(loss, model)
        return self.bad == self.patience


@wrong("EarlyStopping", "adding_up")
class StopCreepingBest(StopFirst):
    """The bar follows gains that are too small to count."""

    def update(self, loss, model):
        stop = super().update(loss, model)
        self.best = min(self.best, loss)
        return stop


@wrong("EarlyStopping", "nothing_restored")
class StopRebinds(StopFirst):
    """restore rebinds its local name."""

    def restore(self, model):
        model = self.state


@wrong("EarlyStopping", "replaces_parameters")
class StopAssigns(StopFirst):
    """assign=True swaps the parameters and makes them share the snapshot's storage."""

    def restore(self, model):
        model.load_state_dict(self.state, assign=True)


# ---- save_rotating
def number(path):
    return int(re.search(r"\d+", path.name)[0])


def prune(folder, keep, pattern=r"step_\d+\.pt", key=number, match=re.fullmatch):
    found = sorted((p for p in folder.iterdir() if match(pattern, p.name)), key=key)
    for old in found[: max(0, len(found) - keep)]:
        old.unlink()


def write(state, folder, step, name="draft.tmp", clean=True, parents=True):
    folder.mkdir(parents=parents, exist_ok=True)
    draft = folder / name
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        if clean:
            draft.unlink(missing_ok=True)


@right("save_rotating")
def rotate_first(state, folder, step, keep):
    write(state, folder, step)
    prune(folder, keep)


@right("save_rotating")
def rotate_mkstemp_fsync(state, folder, step, keep):
    os.makedirs(folder, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=folder)
    try:
        with os.fdopen(handle, "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        os.remove(name)
        raise
    os.replace(name, os.path.join(folder, f"step_{step}.pt"))
    prune(folder, keep)


@right("save_rotating")
def rotate_draft_directory(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        torch.save(state, Path(drafts) / "draft")
        os.rename(Path(drafts) / "draft", folder / f"step_{step}.pt")
    prune(folder, keep)


@wrong("save_rotating", "not_by_number")
def rotate_alphabetical(state, folder, step, keep):
    """Sorts by name."""
    write(state, folder, step)
    prune(folder, keep, key=str)


@wrong("save_rotating", "not_by_number")
def rotate_by_time(state, folder, step, keep):
    """Sorts by modification time."""
    write(state, folder, step)
    prune(folder, keep, key=os.path.getmtime)


@wrong("save_rotating", "deletes_other_files")
def rotate_loose_glob(state, folder, step, keep):
    """step_*.pt also matches step_3_ema.pt."""
    write(state, folder, step)
    prune(folder, keep, pattern=r"step_\d.*\.pt")


@wrong("save_rotating", "deletes_other_files")
def rotate_unanchored(state, folder, step, keep):
    """re.match also takes step_3.pt.bak."""
    write(state, folder, step)
    prune(folder, keep, match=re.match)


@wrong("save_rotating", "leaves_draft_on_error")
def rotate_leaves_draft(state, folder, step, keep):
    """The draft stays after an error."""
    write(state, folder, step, clean=False)
    prune(folder, keep)


@wrong("save_rotating", "no_folder")
def rotate_no_parents(state, folder, step, keep):
    """mkdir without parents."""
    write(state, folder, step, parents=False)
    prune(folder, keep)


@wrong("save_rotating", "deletes_first")
def rotate_prunes_first(state, folder, step, keep):
    """Deletes before it saves."""
    folder.mkdir(parents=True, exist_ok=True)
    prune(folder, keep - 1)
    write(state, folder, step)


@wrong("save_rotating", "deletes_first")
def rotate_unlink_then_rename(state, folder, step, keep):
    """Removes the target before the rename."""
    folder.mkdir(parents=True, exist_ok=True)
    draft, target = folder / "draft.tmp", folder / f"step_{step}.pt"
    try:
        torch.save(state, draft)
        target.unlink(missing_ok=True)
        draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)
    prune(folder, keep)


@wrong("save_rotating", "writes_in_place")
def rotate_bytes_direct(state, folder, step, keep):
    """Serialises in memory, and then writes straight to the final name."""
    folder.mkdir(parents=True, exist_ok=True)
    file = io.BytesIO()
    torch.save(state, file)
    (folder / f"step_{step}.pt").write_bytes(file.getvalue())
    prune(folder, keep)


@wrong("save_rotating", "hides_error")
def rotate_swallows(state, folder, step, keep):
    """Swallows the error."""
    try:
        rotate_first(state, folder, step, keep)
    except Exception:
        pass


# ---- repeatable_run
def run(build_model, sentences, labels, seed, bug=""):
    words = {word for sentence in sentences for word in sentence}
    if bug == "private":
        words = dict.fromkeys(word for sentence in sentences for word in sentence)
    elif bug != "set":
        words = sorted(words, key=len if bug == "len" else str.lower if bug == "lower" else None)
    vocabulary = {word: number for number, word in enumerate(words, start=1)}
    if bug != "late":
        torch.manual_seed(0 if bug == "torch0" else seed)
    model = build_model(len(vocabulary) + 1)
    if bug == "late":
        torch.manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    if bug not in ("python", "private"):
        random.seed(0 if bug == "order0" else seed)
    shuffle = np.random.default_rng([seed, 1]).shuffle if bug == "private" else random.shuffle
    hider = np.random.default_rng({"hider": None, "hider0": 0}.get(bug, seed))
    order = list(range(len(sentences)))
    for _ in range(3):
        if bug == "reseed":
            hider = np.random.default_rng(seed)
        shuffle(order)
        for i in order:
            tokens = [0 if hider.random() < 0.2 else vocabulary[word] for word in sentences[i]]
            optimizer.zero_grad()
            F.cross_entropy(model(torch.tensor([tokens])), labels[i : i + 1]).backward()
            optimizer.step()
    return model


def variant(register, name, function, bug):
    def answer(*args, **kwargs):
        return function(*args, **kwargs, bug=bug)

    answer.__name__ = answer.__qualname__ = name
    register(answer)


variant(right("repeatable_run"), "run_first", run, "")
variant(right("repeatable_run"), "run_private_generators", run, "private")
for bug, mistake in {
    "set": "word_numbers",  # The set is not sorted.
    "len": "word_numbers",  # Sorted by length, so ties keep the set's order.
    # Sorted ignoring case, so 'The' and 'the' keep the set's order.
    "lower": "word_numbers",
    "late": "initial_weights",  # torch is seeded after the model is built.
    "python": "order",  # Python's generator is not seeded.
    "hider": "hidden_words",  # default_rng has no seed.
    "hider0": "ignores_seed",  # The hider's seed is constant.
    "order0": "ignores_seed",  # The order's seed is constant.
    "torch0": "ignores_seed",  # The weights' seed is constant.
    "reseed": "same_words_hidden",  # The hider is seeded anew in each epoch.
}.items():
    variant(wrong("repeatable_run", mistake), f"run_{bug}", run, bug)

# ---- audit_randomness
SEEDERS = {"numpy": np.random.seed, "python": random.seed, "torch": torch.manual_seed}


def audit(function, bug=""):
    states = np.random.get_state(), random.getstate(), torch.get_rng_state()

    def restore():
        np.random.set_state(states[0])
        random.setstate(states[1])
        torch.set_rng_state(states[2])

    def call(*changed):
        for name, seeder in SEEDERS.items():
            seeder(int(name in changed))
        return function() if bug == "no_clone" else function().detach().clone()

    def same(a, b):
        if bug == "nan":
            return torch.equal(a, b)
        if bug == "nan_to_num":
            return torch.equal(a.nan_to_num(), b.nan_to_num())
        if bug != "broadcast" and a.shape != b.shape:
            return False
        if bug == "allclose":
            return torch.allclose(a, b, equal_nan=True)
        if bug == "numpy":
            return np.array_equal(a.numpy(), b.numpy(), equal_nan=True)
        return bool(((a == b) | (a.isnan() & b.isnan())).all())

    try:
        base = call()
        if not same(base, call()):
            found = ["uncontrolled"]
        elif bug == "cumulative":
            names = list(SEEDERS)
            found = [name for i, name in enumerate(names) if not same(base, call(*names[: i + 1]))]
        else:
            found = [name for name in SEEDERS if not same(base, call(name))]
    except Exception:
        if bug != "no_finally":
            restore()
        if bug == "swallows":
            return ["uncontrolled"]
        raise
    if bug != "no_restore":
        restore()
    return found


variant(right("audit_randomness"), "audit_first", audit, "")
variant(right("audit_randomness"), "audit_numpy_compare", audit, "numpy")
for bug, mistake in {
    "no_clone": "reused",  # The result is not copied.
    "nan": "with_nan",  # torch.equal takes NaNs for a difference.
    "nan_to_num": "nan_or_zero",  # nan_to_num makes NaN equal to 0.
    "broadcast": "shapes",  # Shapes are not compared.
    "allclose": "tiny",  # Uses a tolerance.
    "cumulative": "from_others",  # Earlier generators stay on their changed seed.
    "no_finally": "not_restored_on_error",  # No restore after an error.
    "no_restore": "leaves_generators_changed",  # No restore after success.
    "swallows": "hides_error",  # An error is reported as uncontrolled.
}.items():
    variant(wrong("audit_randomness", mistake), f"audit_{bug}", audit, bug)


@right("audit_randomness")
def audit_by_repr_and_fork(function):
    def call(numpy=5, python=5, torch_seed=5):
        np.random.seed(numpy), random.seed(python), torch.manual_seed(torch_seed)
        result = function()
        return result.shape, repr(result.tolist())

    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng():
            if len({call() for _ in range(5)}) > 1:
                return ["uncontrolled"]
            others = {"numpy": call(numpy=6), "python": call(python=6), "torch": call(torch_seed=6)}
            return [name for name, other in others.items() if other != call()]
    finally:
        np.random.set_state(numpy_state), random.setstate(python_state)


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


variant(right("train_resumably"), "resume_first", resumable, "")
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
    variant(wrong("train_resumably", mistake), f"resume_{bug}", resumable, bug)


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


variant(right("train_resumably"), "resume_loader", with_loader, "")
# Saves the shuffler's present state, and not that at the epoch's start.
variant(wrong("train_resumably", "resumes_other_place"), "resume_loader_current", with_loader, "current")
# Stopped exactly at an epoch's end, it saves the finished epoch's shuffler state.
variant(wrong("train_resumably", "resumes_other_shuffle"), "resume_loader_boundary", with_loader, "boundary")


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


@wrong("save_rotating", "deletes_first")
def save_prunes_before_the_rename(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft, target = folder / "draft", folder / f"step_{step}.pt"
    try:
        torch.save(state, draft)
        older = [p for p in folder.iterdir() if re.fullmatch(r"step_\d+\.pt", p.name) and p != target]
        for path in sorted(older, key=lambda p: -int(p.stem[5:]))[keep - 1 :]:
            path.unlink()
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class _Stopper:
    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta, self.best, self.waited = patience, min_delta, math.inf, 0

    def update(self, loss, model):
        self.waited += 1
        if loss < self.best - self.min_delta:
            self.best, self.waited, self.state = loss, 0, copy.deepcopy(model.state_dict())
        return self.waited >= self.patience

    def restore(self, model):
        model.load_state_dict(self.state)


@wrong("EarlyStopping", "tiny_gains")
class StopperWithAnotherDefault(_Stopper):
    def __init__(self, patience, min_delta=1e-4):
        super().__init__(patience, min_delta)


@wrong("EarlyStopping", "restoring_twice")
class StopperHandsOverItsCopy(_Stopper):
    def restore(self, model):
        for name, tensor in model.state_dict(keep_vars=True).items():
            tensor.data = self.state[name]


@wrong("audit_randomness", "other_tensors")
def audit_compares_in_numpy(function):
    def result(*seeds):
        for seed_with, seed in zip((np.random.seed, random.seed, torch.manual_seed), seeds, strict=True):
            seed_with(seed)
        return function().numpy().copy()

    states = np.random.get_state(), random.getstate(), torch.get_rng_state()
    try:
        trials = {"uncontrolled": (0, 0, 0), "numpy": (1, 0, 0), "python": (0, 1, 0), "torch": (0, 0, 1)}
        found = [
            k for k, s in trials.items() if not np.array_equal(result(0, 0, 0), result(*s), equal_nan=True)
        ]
        return found[:1] if "uncontrolled" in found else found
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
        torch.set_rng_state(states[2])


@wrong("EarlyStopping", "two_stoppers")
class SharesItsState:
    best_state = {}  # noqa: RUF012

    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta = (patience, min_delta)
        self.best_loss, self.waited = (math.inf, 0)

    def update(self, loss, model):
        if loss < self.best_loss - self.min_delta:
            self.best_loss, self.waited = (loss, 0)
            self.best_state.clear()
            self.best_state.update(copy.deepcopy(model.state_dict()))
        else:
            self.waited += 1
        return self.waited >= self.patience

    def restore(self, model):
        model.load_state_dict(self.best_state)


@wrong("EarlyStopping", "restoring_no_gain")
class SavesOnNan:
    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta = (patience, min_delta)
        self.best_loss, self.waited = (math.inf, 0)
        self.best_state = {}

    def update(self, loss, model):
        if not loss >= self.best_loss - self.min_delta:
            self.best_state = copy.deepcopy(model.state_dict())
        if loss < self.best_loss - self.min_delta:
            self.best_loss, self.waited = (loss, 0)
            self.best_state = copy.deepcopy(model.state_dict())
        else:
            self.waited += 1
        return self.waited >= self.patience

    def restore(self, model):
        model.load_state_dict(self.best_state)


@wrong("EarlyStopping", "restoring")
class KeepsOnlyFloats:
    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta = (patience, min_delta)
        self.best_loss, self.waited = (math.inf, 0)
        self.best_state = {}

    def update(self, loss, model):
        if loss < self.best_loss - self.min_delta:
            self.best_loss, self.waited = (loss, 0)
            self.best_state = {k: v.clone() for k, v in model.state_dict().items() if v.is_floating_point()}
        else:
            self.waited += 1
        return self.waited >= self.patience

    def restore(self, model):
        model.load_state_dict(model.state_dict() | self.best_state)


@wrong("EarlyStopping", "update_changes_model")
class LeavesEvalMode:
    def __init__(self, patience, min_delta=0.0):
        self.patience, self.min_delta = (patience, min_delta)
        self.best_loss, self.waited = (math.inf, 0)
        self.best_state = {}

    def update(self, loss, model):
        if loss < self.best_loss - self.min_delta:
            self.best_loss, self.waited = (loss, 0)
            self.best_state = copy.deepcopy(model.eval().state_dict())
        else:
            self.waited += 1
        return self.waited >= self.patience

    def restore(self, model):
        model.load_state_dict(self.best_state)


@wrong("save_rotating", "leaves_draft_on_error")
def tidies_after_os_errors_only(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+\\.pt", path.name)]
    for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]:
        old.unlink()


@wrong("save_rotating", "loses_checkpoint")
def prunes_after_an_error(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        draft.unlink(missing_ok=True)
        saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+\\.pt", path.name)]
        for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]:
            old.unlink()


@wrong("save_rotating", "wrong_files_kept")
def prunes_only_for_a_new_step(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    is_new = not (folder / f"step_{step}.pt").exists()
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        draft.unlink(missing_ok=True)
    saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+\\.pt", path.name)]
    for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[: -keep if is_new else 0]:
        old.unlink()


@wrong("save_rotating", "trips_on_other_files")
def any_character_for_the_dot(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        draft.unlink(missing_ok=True)
    saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+.pt", path.name)]
    for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]:
        old.unlink()


@wrong("repeatable_run", "wrong_labels")
def labels_not_shuffled(build_model, sentences, labels, seed):
    words = sorted({word for sentence in sentences for word in sentence})
    vocabulary = {word: number for number, word in enumerate(words, start=1)}
    torch.manual_seed(seed)
    model = build_model(len(vocabulary) + 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    hider, shuffler = (np.random.default_rng(seed), random.Random(seed))
    order = list(range(len(sentences)))
    for _ in range(3):
        shuffler.shuffle(order)
        for place, i in enumerate(order):
            tokens = [0 if hider.random() < 0.2 else vocabulary[word] for word in sentences[i]]
            optimizer.zero_grad()
            F.cross_entropy(model(torch.tensor([tokens])), labels[place : place + 1]).backward()
            optimizer.step()
    return model


@wrong("repeatable_run", "not_in_train_mode")
def dropout_switched_off(build_model, sentences, labels, seed):
    words = sorted({word for sentence in sentences for word in sentence})
    vocabulary = {word: number for number, word in enumerate(words, start=1)}
    torch.manual_seed(seed)
    model = build_model(len(vocabulary) + 1).eval()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    hider, shuffler = (np.random.default_rng(seed), random.Random(seed))
    order = list(range(len(sentences)))
    for _ in range(3):
        shuffler.shuffle(order)
        for i in order:
            tokens = [0 if hider.random() < 0.2 else vocabulary[word] for word in sentences[i]]
            optimizer.zero_grad()
            F.cross_entropy(model(torch.tensor([tokens])), labels[i : i + 1]).backward()
            optimizer.step()
    return model


@wrong("audit_randomness", "same_elements")
def compares_flattened(function):

    def result(reseeded=""):
        np.random.seed(int(reseeded == "numpy"))
        random.seed(int(reseeded == "python"))
        torch.manual_seed(int(reseeded == "torch"))
        return function().detach().flatten().clone()

    def differs(other):
        if other.shape != baseline.shape:
            return True
        return not ((other == baseline) | other.isnan() & baseline.isnan()).all()

    numpy_state, python_state = (np.random.get_state(), random.getstate())
    try:
        with torch.random.fork_rng():
            baseline = result()
            if differs(result()):
                return ["uncontrolled"]
            return [source for source in ("numpy", "python", "torch") if differs(result(source))]
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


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
