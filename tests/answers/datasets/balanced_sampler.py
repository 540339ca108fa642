import math
import random

import torch
from torch.utils.data import Sampler

from tests.answers import right, wrong
from tests.answers.variants import variant


@right("BalancedSampler")
class PythonSampler:
    pick = staticmethod(
        lambda rng, members, n: members * (n // len(members)) + rng.sample(members, n % len(members))
    )
    mix = staticmethod(random.Random.shuffle)
    seed = staticmethod(lambda generator: torch.randint(2**40, (), generator=generator).item())

    def __init__(self, labels, per_class, generator):
        self.members, self.per_class, self.generator = {}, per_class, generator
        for index, label in enumerate(labels.tolist()):
            self.members.setdefault(label, []).append(index)

    def __len__(self):
        return len(self.members) * self.per_class

    def __iter__(self):
        rng = random.Random(self.seed(self.generator))
        epoch = [
            index for members in self.members.values() for index in self.pick(rng, members, self.per_class)
        ]
        self.mix(rng, epoch)
        return iter(epoch)


SAMPLER = "BalancedSampler"
variant(SAMPLER, "repeats", PythonSampler, pick=lambda rng, members, n: rng.choices(members, k=n))
variant(SAMPLER, "same_samples", PythonSampler, pick=lambda rng, members, n: (members * n)[:n])
variant(SAMPLER, "small_classes", PythonSampler, pick=lambda rng, members, n: rng.sample(members, n))
variant(SAMPLER, "grouped_by_class", PythonSampler, mix=lambda rng, epoch: None)
variant(SAMPLER, "fixed_order", PythonSampler, mix=lambda rng, epoch: epoch.sort())
variant(SAMPLER, "same_epoch", PythonSampler, seed=lambda generator: generator.initial_seed())
variant(SAMPLER, "global_generator", PythonSampler, seed=lambda generator: random.random())


class _Balanced(Sampler):
    def __init__(self, labels, per_class, generator):
        self.groups = [(labels == c).nonzero().flatten() for c in self.classes(labels)]
        self.per_class, self.generator = per_class, generator

    def classes(self, labels):
        return labels.unique()

    def perm(self, n):
        return torch.randperm(n, generator=self.generator)

    def pick(self, group):
        return group[self.perm(len(group))].repeat(math.ceil(self.per_class / len(group)))[: self.per_class]

    def mix(self, chosen):
        return chosen[self.perm(len(chosen))].tolist()

    def __len__(self):
        return self.per_class * len(self.groups)

    def __iter__(self):
        yield from self.mix(torch.cat([self.pick(group) for group in self.groups]))


@right("BalancedSampler")
class BalancedFirst(_Balanced):
    pass


@right("BalancedSampler")
class BalancedSeededPython(_Balanced):
    def __iter__(self):
        rng, out = random.Random(torch.randint(2**62, (), generator=self.generator).item()), []
        for group in self.groups:
            whole, rest = divmod(self.per_class, len(group))
            out += group.tolist() * whole + rng.sample(group.tolist(), rest)
        rng.shuffle(out)
        return iter(out)


@wrong("BalancedSampler", "repeats")
class BalancedReplacement(_Balanced):
    """Draws with replacement."""

    def pick(self, group):
        return group[torch.randint(len(group), (self.per_class,), generator=self.generator)]


@wrong("BalancedSampler", "same_samples")
class BalancedSameSamples(_Balanced):
    """Always uses the first samples of a class."""

    def pick(self, group):
        return group[torch.arange(self.per_class) % len(group)]


@wrong("BalancedSampler", "same_samples")
class BalancedSameExtras(_Balanced):
    """In a small class, the same samples always get the extra use."""

    def pick(self, group):
        if len(group) >= self.per_class:
            return super().pick(group)
        return group[torch.arange(self.per_class) % len(group)]


@wrong("BalancedSampler", "grouped_by_class")
class BalancedUnmixed(_Balanced):
    """No final shuffle."""

    def mix(self, chosen):
        return chosen.tolist()


@wrong("BalancedSampler", "fixed_order")
class BalancedRoundRobin(_Balanced):
    """Interleaves the classes in a fixed pattern."""

    def mix(self, chosen):
        return chosen.view(len(self.groups), -1).T.flatten().tolist()


@wrong("BalancedSampler", "global_generator")
class BalancedGlobal(_Balanced):
    """Final shuffle uses the global generator."""

    def mix(self, chosen):
        return chosen[torch.randperm(len(chosen))].tolist()


@wrong("BalancedSampler", "not_ints")
class BalancedTensors(_Balanced):
    """Yields tensors."""

    def mix(self, chosen):
        return chosen[self.perm(len(chosen))]


@wrong("BalancedSampler", "label_gaps")
class BalancedRange(_Balanced):
    """Assumes classes 0..max."""

    def classes(self, labels):
        return range(int(labels.max()) + 1)


@wrong("BalancedSampler", "class_per_sample")
class BalancedSetOfTensors(_Balanced):
    """set(labels) holds one tensor per sample, so classes repeat."""

    def classes(self, labels):
        return set(labels)


@wrong("BalancedSampler", "unbalanced")
class BalancedLocalIndices(_Balanced):
    """Yields positions within the class and not indices into labels."""

    def pick(self, group):
        return super().pick(torch.arange(len(group)))


@wrong("BalancedSampler", "lone_sample")
class SamplerSqueezesTheIndices:
    def __init__(self, labels, per_class, generator):
        self.classes = [(labels == label).nonzero().squeeze() for label in labels.unique()]
        self.per_class, self.generator = per_class, generator

    def __len__(self):
        return self.per_class * len(self.classes)

    def __iter__(self):
        orders = [c[torch.randperm(len(c), generator=self.generator)] for c in self.classes]
        chosen = torch.cat([order.repeat(self.per_class)[: self.per_class] for order in orders])
        return iter(chosen[torch.randperm(len(self), generator=self.generator)].tolist())


@right("BalancedSampler")
class SamplerByTurns(Sampler):
    def __init__(self, labels, per_class, generator):
        self.classes = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
        self.per_class, self.generator = per_class, generator

    def __len__(self):
        return self.per_class * len(self.classes)

    def shuffled(self, items):
        return items[torch.randperm(len(items), generator=self.generator)]

    def chosen(self, members):
        return self.shuffled(members).repeat(self.per_class)[: self.per_class]

    def __iter__(self):
        return iter(self.shuffled(torch.cat([self.chosen(members) for members in self.classes])).tolist())


@wrong("BalancedSampler", "repeats_not_counted")
class LengthWithoutRepeats(SamplerByTurns):
    def __len__(self):
        return sum(min(self.per_class, len(members)) for members in self.classes)


@wrong("BalancedSampler", "fixed_order")
class ShufflesEachTurn(SamplerByTurns):
    def __iter__(self):
        for turn in torch.stack([self.chosen(members) for members in self.classes], dim=1):
            yield from self.shuffled(turn).tolist()


@wrong("BalancedSampler", "exact_classes")
class ReplacesAtEqualSize(SamplerByTurns):
    def chosen(self, members):
        if len(members) == self.per_class:
            return members[torch.randint(len(members), members.shape, generator=self.generator)]
        return super().chosen(members)


@wrong("BalancedSampler", "not_ints")
class YieldsNumpyInts(SamplerByTurns):
    def __iter__(self):
        return iter(torch.tensor(list(super().__iter__())).numpy())
