import os

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from tests.answers import right, wrong


class Augmenting:
    def __init__(self, samples, augment):
        self.samples, self.augment, self.rng, self.owner = samples, augment, None, None

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.augment(self.samples[index], self.generator(index))


@right("AugmentedSamples")
class OneGeneratorForEachSeed(Augmenting):
    def generator(self, index):
        if self.owner != torch.initial_seed():
            self.owner, self.rng = torch.initial_seed(), np.random.default_rng(torch.initial_seed())
        return self.rng


@wrong("AugmentedSamples", "workers_repeat")
class MadeAtTheFirstFetch(Augmenting):
    def generator(self, index):
        self.rng = self.rng or np.random.default_rng(torch.initial_seed())
        return self.rng


@wrong("AugmentedSamples", "samples_repeat")
class TheWorkersSeedEachTime(Augmenting):
    def generator(self, index):
        return np.random.default_rng(torch.initial_seed())


@wrong("AugmentedSamples", "epochs_repeat")
class SeedAndIndex(Augmenting):
    def generator(self, index):
        return np.random.default_rng([torch.initial_seed(), index])


@wrong("AugmentedSamples", "not_repeatable")
class Unseeded(Augmenting):
    def generator(self, index):
        return np.random.default_rng()


@wrong("AugmentedSamples", "not_repeatable")
class SeededFromNumpy(Augmenting):
    def generator(self, index):
        return np.random.default_rng(np.random.randint(2**31))


@wrong("AugmentedSamples", "not_a_generator")
class TheModule(Augmenting):
    def generator(self, index):
        return np.random


@wrong("AugmentedSamples", "few_seeds")
class SmallSeeds(Augmenting):
    def generator(self, index):
        return np.random.default_rng(torch.randint(50_000, ()).item())


def draw(top=2**62):
    return int(torch.randint(top, ()))


class Aug(Dataset):
    def __init__(self, samples, augment):
        self.samples, self.augment = samples, augment
        self.setup()

    def setup(self):
        self.rng = self.owner = None

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.augment(self.samples[index], self.generator(index))


@right("AugmentedSamples")
class AugFirst(Aug):
    def generator(self, index):
        return np.random.default_rng(draw())


@right("AugmentedSamples")
class AugPerWorker(Aug):
    def generator(self, index):
        info = get_worker_info()
        owner = info.seed if info else "main"
        if owner != self.owner:
            self.owner, self.rng = owner, np.random.default_rng(info.seed if info else draw())
        return self.rng


@right("AugmentedSamples")
class AugCounter(Aug):
    def setup(self):
        self.count = 0

    def generator(self, index):
        self.count += 1
        return np.random.default_rng([torch.initial_seed(), self.count])


@right("AugmentedSamples")
class AugPid(Aug):
    """The usual idiom: a new generator whenever the process id changes."""

    def generator(self, index):
        if self.owner != os.getpid():
            self.owner, self.rng = os.getpid(), np.random.default_rng(draw())
        return self.rng


@right("AugmentedSamples")
class AugSeed32(Aug):
    def generator(self, index):
        return np.random.default_rng(draw(2**32))


@wrong("AugmentedSamples", "workers_repeat")
class AugSeedInInit(Aug):
    """Seeds from torch once, in __init__, so the workers copy the generator."""

    def setup(self):
        self.rng = np.random.default_rng(draw())

    def generator(self, index):
        return self.rng


@wrong("AugmentedSamples", "not_repeatable")
class AugUnseeded(Aug):
    """Seeds from the operating system: not repeatable."""

    def generator(self, index):
        return np.random.default_rng()


@wrong("AugmentedSamples", "workers_repeat")
class AugLazy(Aug):
    """Makes the generator lazily, so a look at dataset[0] gets it copied."""

    def generator(self, index):
        self.rng = self.rng or np.random.default_rng(draw())
        return self.rng


@wrong("AugmentedSamples", "few_seeds")
class AugSmallSeed(Aug):
    """Seeds below 10,000 collide."""

    def generator(self, index):
        return np.random.default_rng(draw(10_000))


@wrong("AugmentedSamples", "few_seeds")
class AugMillionSeed(Aug):
    """Seeds below a million collide among thousands of samples."""

    def generator(self, index):
        return np.random.default_rng(draw(10**6))


@wrong("AugmentedSamples", "epochs_repeat")
class AugInitialPlusIndex(Aug):
    """initial_seed and the index are the same in each epoch with no or persistent workers."""

    def generator(self, index):
        return np.random.default_rng([torch.initial_seed(), index])


@wrong("AugmentedSamples", "not_repeatable")
class AugNumpyGlobal(Aug):
    """np.random is not seeded by torch.manual_seed with no workers."""

    def generator(self, index):
        return np.random.default_rng(np.random.randint(2**62))


@wrong("AugmentedSamples", "samples_repeat")
class AugInfoSeed(Aug):
    """Restarts from info.seed at every fetch."""

    def generator(self, index):
        info = get_worker_info()
        return np.random.default_rng(info.seed if info else draw())


@wrong("AugmentedSamples", "not_in_a_worker")
class AugNoNone(Aug):
    """Forgets that get_worker_info() is None with no workers."""

    def generator(self, index):
        return np.random.default_rng([get_worker_info().seed, draw()])


@wrong("AugmentedSamples", "seed_is_not_an_int")
class AugTensorSeed(Aug):
    """Forgets .item() on the seed."""

    def generator(self, index):
        return np.random.default_rng(torch.randint(2**62, ()))


@wrong("AugmentedSamples", "not_repeatable")
class AugTorchSeed(Aug):
    """torch.seed() reseeds from the operating system."""

    def generator(self, index):
        return np.random.default_rng(torch.seed())


@wrong("AugmentedSamples", "ignores_the_seed")
class AugMainConstant(AugPerWorker):
    """Keeps default_rng(0) in the main process, so manual_seed changes nothing there."""

    def setup(self):
        self.owner, self.rng = "main", np.random.default_rng(0)
