import itertools
import random

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from tests.answers import right, wrong
from tests.answers.variants import edited


@right("ShardStream")
class SplitThenShuffle(IterableDataset):
    def __init__(self, shards, read, seed=0):
        self.shards, self.read, self.seed, self.epoch = shards, read, seed, torch.zeros(()).share_memory_()

    def set_epoch(self, epoch):
        self.epoch.fill_(epoch)

    def shuffled(self, shards):
        generator = torch.Generator().manual_seed(self.seed + int(self.epoch))
        return [shards[i] for i in torch.randperm(len(shards), generator=generator)]

    def share(self, worker, workers):
        return self.shuffled(np.array_split(self.shards, workers)[worker].tolist())

    def __iter__(self):
        info = get_worker_info()
        mine = self.share(info.id, info.num_workers) if info else self.share(0, 1)
        return itertools.chain.from_iterable(map(self.read, mine))


@wrong("ShardStream", "every_worker_yields_all")
class NeverSplit(SplitThenShuffle):
    def share(self, worker, workers):
        return self.shuffled(self.shards)


@wrong("ShardStream", "shares_do_not_fit")
class EachWorkersOwnOrder(SplitThenShuffle):
    def share(self, worker, workers):
        return random.sample(self.shards, len(self.shards))[worker::workers]


@wrong("ShardStream", "samples_lost")
class DropsTheRemainder(SplitThenShuffle):
    def share(self, worker, workers):
        each = len(self.shards) // workers
        return self.shuffled(self.shards)[worker * each : (worker + 1) * each]


@wrong("ShardStream", "uneven_shares")
class RoundsUp(SplitThenShuffle):
    def share(self, worker, workers):
        each = -(-len(self.shards) // workers)
        return self.shuffled(self.shards)[worker * each : (worker + 1) * each]


@wrong("ShardStream", "shards_read_again")
class SplitsTheSamples(SplitThenShuffle):
    def __iter__(self):
        info = get_worker_info()
        samples = (sample for shard in self.shuffled(self.shards) for sample in self.read(shard))
        return itertools.islice(samples, info.id, None, info.num_workers) if info else samples


@wrong("ShardStream", "reads_ahead")
class ListsEverything(SplitThenShuffle):
    def __iter__(self):
        return iter(list(super().__iter__()))


@wrong("ShardStream", "same_every_epoch")
class NoEpoch(SplitThenShuffle):
    def set_epoch(self, epoch):
        pass


@wrong("ShardStream", "touches_global_generator")
class SeedsTheModule(SplitThenShuffle):
    def shuffled(self, shards):
        random.seed(self.seed + int(self.epoch))
        return random.sample(shards, len(shards))


def who():
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


class Stream(IterableDataset):
    def __init__(self, shards, read, seed=0):
        self.shards, self.read, self.seed, self.epoch = shards, read, seed, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def rng(self):
        return random.Random(f"{self.seed} {self.epoch}")

    def order(self):
        return self.rng().sample(self.shards, len(self.shards))

    def share(self, order):
        return order[who()[0] :: who()[1]]

    def __iter__(self):
        for name in self.share(self.order()):
            yield from self.read(name)


@right("ShardStream")
class StreamFirst(Stream):
    pass


@right("ShardStream")
class StreamSum(Stream):
    def rng(self):
        return random.Random(self.seed + self.epoch)


@right("ShardStream")
class StreamTorchChain(Stream):
    def __iter__(self):
        generator = torch.Generator().manual_seed(self.seed * 100_003 + self.epoch)
        part = torch.randperm(len(self.shards), generator=generator).tensor_split(who()[1])[who()[0]]
        return itertools.chain.from_iterable(self.read(self.shards[i]) for i in part.tolist())


@right("ShardStream")
class StreamNumpy(Stream):
    def order(self):
        return np.random.default_rng([self.seed, self.epoch]).permutation(self.shards)


@right("ShardStream")
class StreamSplitThenShuffle(Stream):
    def __iter__(self):
        mine = self.share(self.shards)
        self.rng().shuffle(mine)
        for name in mine:
            yield from self.read(name)


@wrong("ShardStream", "every_worker_yields_all")
class StreamWhole(Stream):
    """Every worker reads everything."""

    def share(self, order):
        return order


@wrong("ShardStream", "shares_do_not_fit")
class StreamWorkerSeed(Stream):
    """Each worker shuffles differently before the split."""

    def rng(self):
        return random.Random(f"{self.seed} {self.epoch} {who()[0]}")


@wrong("ShardStream", "same_every_epoch")
class StreamNoEpoch(Stream):
    """Ignores the epoch."""

    def rng(self):
        return random.Random(self.seed)


@wrong("ShardStream", "ignores_seed")
class StreamNoSeed(Stream):
    """Ignores the seed."""

    def rng(self):
        return random.Random(self.epoch)


@wrong("ShardStream", "ignores_seed")
class StreamProduct(Stream):
    """seed * epoch is always 0 for the default seed."""

    def rng(self):
        return random.Random(self.seed * self.epoch)


@wrong("ShardStream", "seed_is_not_an_int")
class StreamTuple(Stream):
    """random.Random refuses a tuple."""

    def rng(self):
        return random.Random((self.seed, self.epoch))


@wrong("ShardStream", "shares_do_not_fit")
class StreamHashString(Stream):
    """hash of a str differs between spawned processes, so the workers disagree."""

    def rng(self):
        return random.Random(hash(f"{self.seed}-{self.epoch}"))


@wrong("ShardStream", "depends_on_history")
class StreamInPlace(Stream):
    """Shuffles the caller's list."""

    def order(self):
        self.rng().shuffle(self.shards)
        return self.shards


@wrong("ShardStream", "depends_on_history")
class StreamOwnInPlace(StreamInPlace):
    """Shuffles its own copy in place, so the order depends on history."""

    def __init__(self, shards, read, seed=0):
        super().__init__(list(shards), read, seed)


@wrong("ShardStream", "touches_global_generator")
class StreamGlobal(Stream):
    """Seeds the global generator."""

    def rng(self):
        random.seed(self.seed * 1000 + self.epoch)
        return random


@wrong("ShardStream", "samples_lost")
class StreamFloor(Stream):
    """Drops the remainder of the shards."""

    def share(self, order):
        size = len(order) // who()[1]
        return order[who()[0] * size :][:size]


@wrong("ShardStream", "uneven_shares")
class StreamCeil(Stream):
    """Rounded-up blocks are uneven."""

    def share(self, order):
        size = -(-len(order) // who()[1])
        return order[who()[0] * size :][:size]


@wrong("ShardStream", "reads_ahead")
class StreamEager(Stream):
    """Opens all its shards at once."""

    def __iter__(self):
        return itertools.chain(*map(self.read, self.share(self.order())))


@wrong("ShardStream", "reads_ahead")
class StreamListShard(Stream):
    """Reads each whole shard into a list."""

    def __iter__(self):
        for name in self.share(self.order()):
            yield from list(self.read(name))


@wrong("ShardStream", "not_samples")
class StreamYieldIterator(Stream):
    """yield in place of yield from."""

    def __iter__(self):
        for name in self.share(self.order()):
            yield self.read(name)


@wrong("ShardStream", "every_worker_yields_all")
class StreamInfoInInit(Stream):
    """Asks get_worker_info() in __init__."""

    def __init__(self, shards, read, seed=0):
        super().__init__(shards, read, seed)
        self.id, self.n = who()

    def share(self, order):
        return order[self.id :: self.n]


@wrong("ShardStream", "shards_read_again")
class StreamBySample(Stream):
    """Shares out samples, so each worker opens every shard."""

    def __iter__(self):
        samples = itertools.chain.from_iterable(map(self.read, self.order()))
        return itertools.islice(samples, who()[0], None, who()[1])


@wrong("ShardStream", "same_every_epoch")
class MultipliesTheSeed(IterableDataset):
    def __init__(self, shards, read, seed=0):
        self.shards, self.read, self.seed, self.epoch = (shards, read, seed, 0)

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = random.Random(self.seed * (self.epoch + 1)).sample(self.shards, len(self.shards))
        if info := get_worker_info():
            order = order[info.id :: info.num_workers]
        for shard in order:
            yield from self.read(shard)


edited(
    "ShardStream",
    "depends_on_history",
    MultipliesTheSeed,
    ("self.epoch = epoch", "self.epoch = epoch or self.epoch"),
    ("self.seed * (self.epoch + 1)", 'f"{self.seed} {self.epoch}"'),
)
