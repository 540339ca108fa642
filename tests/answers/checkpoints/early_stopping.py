import copy
import io
import math

import torch

from tests.answers import right, wrong
from tests.answers.variants import edited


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


edited(
    "EarlyStopping",
    "restoring",
    SharesItsState,
    ("    best_state = {}  # noqa: RUF012\n\n", ""),
    (
        "self.best_loss, self.waited = (math.inf, 0)",
        "self.best_loss, self.waited = (math.inf, 0)\n        self.best_state = {}",
    ),
    (
        "self.best_state.clear()\n            self.best_state.update(copy.deepcopy(model.state_dict()))",
        "self.best_state = {k: v.clone() for k, v in model.state_dict().items() if v.is_floating_point()}",
    ),
    ("(self.best_state)", "(model.state_dict() | self.best_state)"),
)
edited(
    "EarlyStopping",
    "update_changes_model",
    SharesItsState,
    ("    best_state = {}  # noqa: RUF012\n\n", ""),
    (
        "self.best_loss, self.waited = (math.inf, 0)",
        "self.best_loss, self.waited = (math.inf, 0)\n        self.best_state = {}",
    ),
    (
        "self.best_state.clear()\n            self.best_state.update(copy.deepcopy(model.state_dict()))",
        "self.best_state = copy.deepcopy(model.eval().state_dict())",
    ),
)
