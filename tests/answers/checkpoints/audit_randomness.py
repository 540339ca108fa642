import random

import numpy as np
import torch

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variant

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


variant("audit_randomness", PASSES, audit, bug="")
variant("audit_randomness", "cpu_only", audit, bug="numpy")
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
    variant("audit_randomness", mistake, audit, bug=bug)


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
