import math

import torch
from torch.utils.data import BatchSampler, DataLoader, default_collate

from tests.answers import right, wrong
from tests.answers.variants import variant


@right("MiniLoader")
class SplitLoader:
    order = staticmethod(lambda n, generator: torch.rand(n, generator=generator).argsort())
    index = staticmethod(int)
    gather = staticmethod(lambda batches: batches)
    count = staticmethod(lambda n, size, drop: n // size + (n % size > 0 and not drop))

    def __init__(
        self, dataset, batch_size, shuffle=False, drop_last=False, collate_fn=default_collate, generator=None
    ):
        self.data, self.size, self.drop, self.collate = dataset, batch_size, drop_last, collate_fn
        self.shuffle, self.generator = shuffle, generator

    def __len__(self):
        return self.count(len(self.data), self.size, self.drop)

    def __iter__(self):
        order = self.order(len(self.data), self.generator) if self.shuffle else torch.arange(len(self.data))
        parts = [part for part in order.split(self.size) if len(part) == self.size or not self.drop]
        return self.gather(self.collate([self.data[self.index(i)] for i in part]) for part in parts)


variant("MiniLoader", "index_not_int", SplitLoader, index=lambda i: i)
variant("MiniLoader", "loads_ahead", SplitLoader, gather=lambda batches: iter(list(batches)))
variant("MiniLoader", "wrong_length", SplitLoader, count=lambda n, size, drop: n // size + (not drop))
variant("MiniLoader", "global_generator", SplitLoader, order=lambda n, generator: torch.randperm(n))
variant("MiniLoader", "same_order", SplitLoader, order=lambda n, generator: torch.arange(n).flip(0))
wrong("MiniLoader", "barred")(DataLoader)


class _Loader:
    def __init__(
        self, dataset, batch_size, shuffle=False, drop_last=False, collate_fn=default_collate, generator=None
    ):
        self.dataset, self.size, self.shuffle = dataset, batch_size, shuffle
        self.drop_last, self.collate, self.generator = drop_last, collate_fn, generator

    def __len__(self):
        return (math.floor if self.drop_last else math.ceil)(len(self.dataset) / self.size)

    def order(self, n):
        return torch.randperm(n, generator=self.generator).tolist() if self.shuffle else range(n)

    def fetch(self, order, b):
        return self.collate([self.dataset[i] for i in order[b * self.size : (b + 1) * self.size]])

    def __iter__(self):
        order = self.order(len(self.dataset))
        for b in range(len(self)):
            yield self.fetch(order, b)


@right("MiniLoader")
class LoaderFirst(_Loader):
    pass


@right("MiniLoader")
class LoaderBuffer(_Loader):
    def __iter__(self):
        buffer = []
        for i in self.order(len(self.dataset))[: len(self) * self.size]:
            buffer.append(self.dataset[i])
            if len(buffer) == self.size:
                yield self.collate(buffer)
                buffer = []
        if buffer:
            yield self.collate(buffer)


@right("MiniLoader")
class LoaderSplit(_Loader):
    def __iter__(self):
        n = len(self.dataset)
        order = torch.rand(n, generator=self.generator).argsort() if self.shuffle else torch.arange(n)
        parts = order.split(self.size)[: len(self)]
        return (self.collate([self.dataset[int(i)] for i in part]) for part in parts)


@wrong("MiniLoader", "loads_ahead")
class LoaderEager(_Loader):
    """Builds all batches up front."""

    def __iter__(self):
        return iter(list(super().__iter__()))


@wrong("MiniLoader", "loops_interfere")
class LoaderSharedOrder(_Loader):
    """Keeps the order on self, so two loops interfere."""

    def __iter__(self):
        self.current = self.order(len(self.dataset))
        for b in range(len(self)):
            yield self.fetch(self.current, b)


@wrong("MiniLoader", "same_order")
class LoaderShuffleOnce(_Loader):
    """Shuffles only once."""

    def order(self, n):
        if not hasattr(self, "kept"):
            self.kept = super().order(n)
        return self.kept


@wrong("MiniLoader", "drops_before_shuffling")
class LoaderDropThenShuffle(_Loader):
    """Drops before shuffling."""

    def order(self, n):
        return super().order(min(n, len(self) * self.size))


@wrong("MiniLoader", "global_generator")
class LoaderGlobal(_Loader):
    """Ignores the generator."""

    def order(self, n):
        return torch.randperm(n).tolist() if self.shuffle else range(n)


@wrong("MiniLoader", "same_order")
class LoaderFreshGenerator(_Loader):
    """With no generator makes torch.Generator(), whose seed is fixed, in each epoch."""

    def order(self, n):
        generator = self.generator or torch.Generator()
        return torch.randperm(n, generator=generator).tolist() if self.shuffle else range(n)


@wrong("MiniLoader", "index_not_int")
class LoaderTensorIndex(_Loader):
    """Indexes with tensors."""

    def order(self, n):
        return torch.tensor(super().order(n))


@wrong("MiniLoader", "wrong_length")
class LoaderLenPlusOne(_Loader):
    """len is n // size + 1 even when it divides."""

    def __len__(self):
        return len(self.dataset) // self.size + (not self.drop_last)


@wrong("MiniLoader", "own_collate")
class LoaderDefaultCollate(_Loader):
    """Ignores collate_fn."""

    def __iter__(self):
        self.collate = default_collate
        return super().__iter__()


@wrong("MiniLoader", "barred")
class LoaderBatchSampler(_Loader):
    """Uses the barred BatchSampler."""

    def __iter__(self):
        for part in BatchSampler(self.order(len(self.dataset)), self.size, self.drop_last):
            yield self.collate([self.dataset[i] for i in part])


@wrong("MiniLoader", "wrong_length")
class LoaderLenIgnoresDrop(_Loader):
    """len ignores drop_last, though the loop honours it."""

    def __len__(self):
        return math.ceil(len(self.dataset) / self.size)

    def __iter__(self):
        order = self.order(len(self.dataset))
        for b in range(_Loader.__len__(self)):
            yield self.fetch(order, b)


@wrong("MiniLoader", "generator_alone")
class LoaderShufflesWithAnyGenerator:
    def __init__(
        self, dataset, batch_size, shuffle=False, drop_last=False, collate_fn=default_collate, generator=None
    ):
        self.dataset, self.size, self.collate, self.generator = dataset, batch_size, collate_fn, generator
        self.shuffle, self.spare = shuffle or generator is not None, 0 if drop_last else batch_size - 1

    def __len__(self):
        return (len(self.dataset) + self.spare) // self.size

    def __iter__(self):
        n = len(self.dataset)
        order = torch.randperm(n, generator=self.generator) if self.shuffle else torch.arange(n)
        for batch in order.split(self.size)[: len(self)]:
            yield self.collate([self.dataset[i] for i in batch.tolist()])


@right("MiniLoader")
class LoaderBySplit:
    def __init__(
        self, dataset, batch_size, shuffle=False, drop_last=False, collate_fn=default_collate, generator=None
    ):
        self.dataset, self.batch_size, self.collate_fn = dataset, batch_size, collate_fn
        self.shuffle, self.drop_last, self.generator = shuffle, drop_last, generator

    def __len__(self):
        return (len(self.dataset) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self):
        size = len(self.dataset)
        order = torch.randperm(size, generator=self.generator) if self.shuffle else torch.arange(size)
        for indices in order.split(self.batch_size)[: len(self)]:
            yield self.collate_fn([self.dataset[index] for index in indices.tolist()])


@wrong("MiniLoader", "loads_ahead")
class LoadsTheRestAtOnce(LoaderBySplit):
    def __iter__(self):
        batches = super().__iter__()
        for batch in batches:
            yield batch
            yield from list(batches)


@wrong("MiniLoader", "global_generator")
class DropsWithTheGlobalGenerator(LoaderBySplit):
    def __iter__(self):
        if self.drop_last:
            self.generator = None
        return super().__iter__()
