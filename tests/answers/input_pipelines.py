import itertools
import os
import random

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from tests.answers import right, wrong


@right("counts_with_workers")
def worked_out():
    return {
        "a: samples from Whole": 3 * (10 // 4 * 4),
        "b: batches from Split": 2 * 2,
        "c: samples from Split": 4 + 0 + 0,
        "d: reads, new workers": 3 * 12,
        "e: reads, persistent workers": 12,
        "f: the last sample": 10,
    }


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


@right("TokenWindows")
class OpensEachTime:
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = path, block, stride
        tokens = self.open()
        if tokens.ndim != 1 or tokens.dtype.kind not in "iu" or len(tokens) < block + 1:
            raise ValueError("not a row of enough tokens")
        self.n = len(tokens)

    def open(self):
        return np.load(self.path, mmap_mode="r")

    def __len__(self):
        return (self.n - self.block - 1) // self.stride + 1

    def __getitem__(self, index):
        if index >= len(self):
            raise IndexError(index)
        return torch.tensor(self.open()[index * self.stride :][: self.block + 1].tolist())


@right("TokenWindows")
class WrapsTheMapInATensor(OpensEachTime):
    def __getitem__(self, index):
        return torch.from_numpy(self.open()).unfold(0, self.block + 1, self.stride)[index].long().clone()


@wrong("TokenWindows", "misreads_the_file")
class HeaderAsData(OpensEachTime):
    def open(self):
        return np.memmap(self.path, dtype=np.uint16, mode="r")


@wrong("TokenWindows", "loads_the_file")
class LoadsEachTime(OpensEachTime):
    def open(self):
        return np.load(self.path)


@wrong("TokenWindows", "loads_the_file")
class ConvertsBeforeSlicing(OpensEachTime):
    def __getitem__(self, index):
        return torch.from_numpy(self.open()).long().unfold(0, self.block + 1, self.stride)[index].clone()


@wrong("TokenWindows", "pickles_the_file")
class KeepsTheMap(OpensEachTime):
    def open(self):
        if not hasattr(self, "tokens"):
            self.tokens = super().open()
        return self.tokens


@wrong("TokenWindows", "pickles_the_file_after_a_fetch")
class KeepsTheMapLater(KeepsTheMap):
    def __init__(self, path, block, stride=1):
        super().__init__(path, block, stride)
        del self.tokens


@wrong("TokenWindows", "too_few_windows")
class FloorsTheCount(OpensEachTime):
    def __len__(self):
        return (self.n - self.block) // self.stride


@wrong("TokenWindows", "too_many_windows")
class ForgetsTheTarget(OpensEachTime):
    def __len__(self):
        return (self.n - self.block) // self.stride + 1


@right("PackedRecords")
class OffsetsOfTheHeaders:
    def __init__(self, open_file, decode):
        self.open_file, self.decode, self.offsets = open_file, decode, []
        with open_file() as file:
            end, position = file.seek(0, 2), 0
            while position < end:
                self.offsets.append(file.seek(position))
                position += 4 + int.from_bytes(file.read(4), "little")

    def __len__(self):
        return len(self.offsets)

    def record(self, file, index):
        file.seek(self.offsets[index])
        return self.decode(file.read(int.from_bytes(file.read(4), "little")))

    def __getitem__(self, index):
        with self.open_file() as file:
            return self.record(file, index)

    def __getitems__(self, indices):
        with self.open_file() as file:
            found = {index: self.record(file, index) for index in sorted(set(indices))}
        return [found[index] for index in indices]


@wrong("PackedRecords", "opens_too_often")
class OpensForEachSample(OffsetsOfTheHeaders):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


@wrong("PackedRecords", "reordered")
class SortsTheBatch(OffsetsOfTheHeaders):
    def __getitems__(self, indices):
        return super().__getitems__(sorted(indices))


@wrong("PackedRecords", "keeps_records")
class CachesSamples(OffsetsOfTheHeaders):
    def record(self, file, index):
        cache = self.__dict__.setdefault("cache", {})
        if index not in cache:
            cache[index] = super().record(file, index)
        return cache[index]


@wrong("PackedRecords", "left_open")
class KeepsTheFile(OffsetsOfTheHeaders):
    def __getitem__(self, index):
        return self.record(self.open_file(), index)


@wrong("PackedRecords", "reads_too_much")
class ReadsItsWayThere(OffsetsOfTheHeaders):
    def record(self, file, index):
        file.read(self.offsets[index])
        return super().record(file, index)


KEYS = [
    "a: samples from Whole",
    "b: batches from Split",
    "c: samples from Split",
    "d: reads, new workers",
    "e: reads, persistent workers",
    "f: the last sample",
]


def counts(**changed):
    values = {"a": 24, "b": 4, "c": 4, "d": 36, "e": 12, "f": 10} | changed
    return {key: values[key[0]] for key in KEYS}


@right("counts_with_workers")
def counts_first():
    return counts()


@right("counts_with_workers")
def counts_computed():
    return counts(a=3 * (10 // 4) * 4, d=np.int64(36))


@wrong("counts_with_workers", "whole_stream")
def counts_pooled_batches():
    """Thinks that batches are made from the pooled samples."""
    return counts(a=28, b=3, c=8)


@wrong("counts_with_workers", "stale_copy")
def counts_scale_reaches():
    """Thinks that the new scale reaches persistent workers."""
    return counts(f=30)


@wrong("counts_with_workers", "stale_copy")
def counts_copied_at_build():
    """Thinks that the copies are made when the loader is built."""
    return counts(f=1)


@wrong("counts_with_workers", "cache_is_lost")
def counts_each_reads_all():
    """Thinks that each worker reads every index."""
    return counts(d=72, e=24)


@wrong("counts_with_workers", "cache_is_lost")
def counts_cache_survives():
    """Thinks that the cache survives new workers."""
    return counts(d=12)


@wrong("counts_with_workers", "whole_stream")
def counts_batches_not_samples():
    """Counts batches in place of samples."""
    return counts(a=6, c=1)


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


class Windows(Dataset):
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = path, block, stride
        tokens = self.open()
        self.validate(tokens)
        self.n = self.count(len(tokens))

    def open(self):
        return np.load(self.path, mmap_mode="r")

    def validate(self, tokens):
        if tokens.ndim != 1 or not np.issubdtype(tokens.dtype, np.integer) or len(tokens) <= self.block:
            raise ValueError("need one long enough row of integers")

    def count(self, n):
        return (n - self.block - 1) // self.stride + 1

    def __len__(self):
        return self.n

    def cut(self, start):
        return self.open()[start : start + self.block + 1]

    def convert(self, window):
        return torch.from_numpy(window.astype(np.int64))

    def __getitem__(self, index):
        if not 0 <= index < self.n:
            raise IndexError(index)
        return self.convert(self.cut(index * self.stride))


class Kept(Windows):
    tokens = None

    def open(self):
        if self.tokens is None:
            self.tokens = np.load(self.path, mmap_mode="r")
        return self.tokens


@right("TokenWindows")
class WindowsFirst(Kept):
    def __getstate__(self):
        return self.__dict__ | {"tokens": None}


@right("TokenWindows")
class WindowsReopen(Windows):
    def __getitem__(self, index):
        return torch.tensor(self.cut(range(0, self.n * self.stride, self.stride)[index]).tolist())


@right("TokenWindows")
class WindowsFromFile(Windows):
    def validate(self, tokens):
        super().validate(tokens)
        self.dtype, self.offset = tokens.dtype, tokens.offset

    def cut(self, start):
        offset = self.offset + start * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, self.block + 1, offset=offset)


@right("TokenWindows")
class WindowsSliding(Windows):
    def cut(self, start):
        return np.lib.stride_tricks.sliding_window_view(self.open(), self.block + 1)[start]


@right("TokenWindows")
class WindowsTorchTensor(Windows):
    def convert(self, window):
        return torch.tensor(window, dtype=torch.int64)


@wrong("TokenWindows", "pickles_the_file")
class WindowsPickled(Kept):
    """Pickles the memmap."""


@wrong("TokenWindows", "pickling_breaks_the_original")
class WindowsMutatingState(Windows):
    """__getstate__ removes the memmap from the original."""

    def __init__(self, path, block, stride=1):
        self.tokens = np.load(path, mmap_mode="r")
        super().__init__(path, block, stride)

    def open(self):
        return self.tokens

    def __getstate__(self):
        self.tokens = None
        return self.__dict__

    def __setstate__(self, state):
        self.__dict__ = state | {"tokens": np.load(state["path"], mmap_mode="r")}


@wrong("TokenWindows", "copy_cannot_fetch")
class WindowsNeverReopened(Windows):
    """The copy never opens the file again."""

    def __init__(self, path, block, stride=1):
        self.tokens = np.load(path, mmap_mode="r")
        super().__init__(path, block, stride)

    def open(self):
        return self.tokens

    def __getstate__(self):
        return self.__dict__ | {"tokens": None}


@wrong("TokenWindows", "loads_the_file")
class WindowsLoad(Windows):
    """Loads the whole file."""

    def open(self):
        return np.load(self.path)


@wrong("TokenWindows", "loads_the_file")
class WindowsConvertAll(Windows):
    """Converts the whole file at each fetch."""

    def cut(self, start):
        return self.open().astype(np.int64)[start : start + self.block + 1]


@wrong("TokenWindows", "misreads_the_file")
class WindowsRaw(Windows):
    """np.memmap takes the header for tokens."""

    def open(self):
        return np.memmap(self.path, dtype=np.uint16, mode="r")


@wrong("TokenWindows", "too_few_windows")
class WindowsFloor(Windows):
    """(n - block) // stride loses the last window."""

    def count(self, n):
        return (n - self.block) // self.stride


@wrong("TokenWindows", "too_many_windows")
class WindowsOneMore(Windows):
    """Counts windows of block tokens."""

    def count(self, n):
        return (n - self.block) // self.stride + 1


@wrong("TokenWindows", "no_index_error")
class WindowsNoIndexError(Windows):
    """No IndexError."""

    def __getitem__(self, index):
        return self.convert(self.cut(index * self.stride))


@wrong("TokenWindows", "wrong_dtype")
class WindowsDtype(Windows):
    """Keeps the file's dtype."""

    def convert(self, window):
        return torch.from_numpy(window.copy())


@wrong("TokenWindows", "view_of_the_file")
class WindowsView(Windows):
    """For an int64 file, returns a view of the read-only map: a write to it crashes."""

    def convert(self, window):
        return torch.from_numpy(window).long()


@wrong("TokenWindows", "loads_the_file")
class WindowsStartsList(WindowsFirst):
    """Keeps a list of all starts (not pickled)."""

    def count(self, n):
        self.starts = list(range(0, n - self.block, self.stride))
        return len(self.starts)

    def __getstate__(self):
        return self.__dict__ | {"tokens": None, "starts": None}


@wrong("TokenWindows", "wrong_error")
class WindowsLenFirst(Windows):
    """Takes len before checking ndim: TypeError for no axes."""

    def validate(self, tokens):
        len(tokens)
        super().validate(tokens)


@wrong("TokenWindows", "wrong_tokens")
class WindowsNoStride(Windows):
    """Starts at the index, without the stride."""

    def cut(self, start):
        return super().cut(start // self.stride)


@wrong("TokenWindows", "accepts_short_file")
class WindowsShortOk(Windows):
    """Accepts a file of exactly block tokens."""

    def validate(self, tokens):
        if tokens.ndim != 1 or tokens.dtype.kind not in "iu" or len(tokens) < self.block:
            raise ValueError("bad")


class Packed(Dataset):
    def __init__(self, open_file, decode):
        self.open_file, self.decode = open_file, decode
        self.spans = self.scan()

    def skip(self, file, size):
        file.seek(size, 1)

    def scan(self):
        spans = []
        with self.open_file() as file:
            while header := file.read(4):
                spans.append((file.tell(), int.from_bytes(header, "little")))
                self.skip(file, spans[-1][1])
        return spans

    def __len__(self):
        return len(self.spans)

    def one(self, file, index):
        start, size = self.spans[index]
        file.seek(start)
        return self.decode(file.read(size))

    def __getitem__(self, index):
        return self.__getitems__([index])[0]

    def __getitems__(self, indices):
        with self.open_file() as file:
            found = {index: self.one(file, index) for index in dict.fromkeys(indices)}
        return [found[index] for index in indices]


@right("PackedRecords")
class PackedFirst(Packed):
    pass


@right("PackedRecords")
class PackedArraySorted(Packed):
    def scan(self):
        return np.array(super().scan(), dtype=np.int64).reshape(-1, 2)

    def __getitems__(self, indices):
        unique, inverse = np.unique(indices, return_inverse=True)
        samples = super().__getitems__(unique.tolist())
        return [samples[i] for i in inverse]


@right("PackedRecords")
class PackedRereadsLength(Packed):
    def one(self, file, index):
        file.seek(self.spans[index][0] - 4)
        return self.decode(file.read(int.from_bytes(file.read(4), "little")))


@right("PackedRecords")
class PackedRepeatsDecoded(Packed):
    def __getitems__(self, indices):
        with self.open_file() as file:
            return [self.one(file, index) for index in indices]


@wrong("PackedRecords", "reads_to_count")
class PackedReadsToSkip(Packed):
    """Reads the records while building."""

    def skip(self, file, size):
        file.read(size)


@wrong("PackedRecords", "opens_too_often")
class PackedOpenEach(Packed):
    """Opens the file for each index."""

    def __getitems__(self, indices):
        return [Packed.__getitems__(self, [i])[0] for i in indices]


@wrong("PackedRecords", "reordered")
class PackedSorted(Packed):
    """Returns the samples in sorted order."""

    def __getitems__(self, indices):
        return super().__getitems__(sorted(indices))


@wrong("PackedRecords", "wrong_batch")
class PackedDropsRepeats(Packed):
    """Drops repeated indices."""

    def __getitems__(self, indices):
        return super().__getitems__(list(dict.fromkeys(indices)))


@wrong("PackedRecords", "keeps_records")
class PackedCache(Packed):
    """Caches the samples."""

    def one(self, file, index):
        cache = self.__dict__.setdefault("cache", {})
        if index not in cache:
            cache[index] = super().one(file, index)
        return cache[index]


@wrong("PackedRecords", "left_open")
class PackedLeftOpen(Packed):
    """Does not close the file."""

    def __getitems__(self, indices):
        file = self.open_file()
        found = {index: self.one(file, index) for index in set(indices)}
        return [found[index] for index in indices]


@wrong("PackedRecords", "counts_again")
class PackedLenScans(Packed):
    """Scans again at each len."""

    def __len__(self):
        return len(self.scan())


@wrong("PackedRecords", "wrong_bytes")
class PackedOffByFour(Packed):
    """Offsets point at the length, not the record."""

    def scan(self):
        return [(start - 4, size) for start, size in super().scan()]


@wrong("PackedRecords", "wrong_length")
class PackedStopsAtEmpty(Packed):
    """Takes an empty record for the end."""

    def scan(self):
        return list(itertools.takewhile(lambda span: span[1], super().scan()))


@wrong("PackedRecords", "reads_too_much")
class PackedWalks(Packed):
    """Walks the lengths from the start at every fetch."""

    def one(self, file, index):
        file.seek(0)
        for _ in range(range(len(self))[index]):
            file.seek(int.from_bytes(file.read(4), "little"), 1)
        return self.decode(file.read(int.from_bytes(file.read(4), "little")))


@wrong("PackedRecords", "negative_index")
class PackedNoNegative(Packed):
    """Refuses dataset[-1], which the original gave."""

    def one(self, file, index):
        if index < 0:
            raise IndexError(index)
        return super().one(file, index)


@wrong("PackedRecords", "no_getitems")
class PackedNoGetitems(Packed):
    """Deletes __getitems__, so a batch opens the file once for each sample."""

    __getitems__ = None

    def __getitem__(self, index):
        return Packed.__getitems__(self, [index])[0]


@wrong("PackedRecords", "negative_index")
class RecordsWrapOnlySingleIndices(Dataset):
    def __init__(self, open_file, decode):
        self.open_file, self.decode, self.spans = open_file, decode, {}
        with open_file() as file:
            while header := file.read(4):
                length = int.from_bytes(header, "little")
                self.spans[len(self.spans)] = file.seek(length, 1) - length, length

    def __len__(self):
        return len(self.spans)

    def __getitem__(self, index):
        return self.__getitems__([index % len(self)])[0]

    def __getitems__(self, indices):
        samples = []
        with self.open_file() as file:
            for start, length in (self.spans[index] for index in indices):
                file.seek(start)
                samples.append(self.decode(file.read(length)))
        return samples


@wrong("TokenWindows", "pickling_breaks_the_original")
class DeletesFromItself(Dataset):
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = (path, block, stride)
        self.tokens = np.load(path, mmap_mode="r")
        if (
            self.tokens.ndim != 1
            or not np.issubdtype(self.tokens.dtype, np.integer)
            or len(self.tokens) < block + 1
        ):
            raise ValueError("bad token file")
        self.count = (len(self.tokens) - block - 1) // stride + 1

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        start = index * self.stride
        return torch.from_numpy(np.array(self.tokens[start : start + self.block + 1], dtype=np.int64))

    def __getstate__(self):
        state = self.__dict__
        del state["tokens"]
        return state

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.tokens = np.load(self.path, mmap_mode="r")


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


@wrong("ShardStream", "depends_on_history")
class NeverGoesBack(IterableDataset):
    def __init__(self, shards, read, seed=0):
        self.shards, self.read, self.seed, self.epoch = (shards, read, seed, 0)

    def set_epoch(self, epoch):
        self.epoch = epoch or self.epoch

    def __iter__(self):
        order = random.Random(f"{self.seed} {self.epoch}").sample(self.shards, len(self.shards))
        if info := get_worker_info():
            order = order[info.id :: info.num_workers]
        for shard in order:
            yield from self.read(shard)


@wrong("TokenWindows", "wrong_tokens")
class CopyLosesStride(Dataset):
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = (path, block, stride)
        self.tokens = None
        tokens = self._open()
        if tokens.ndim != 1 or not np.issubdtype(tokens.dtype, np.integer):
            raise ValueError(f"{path} holds {tokens.dtype} of shape {tokens.shape}, not one row of integers.")
        if len(tokens) <= block:
            raise ValueError(f"{path} has {len(tokens)} tokens, and one window takes {block + 1}.")
        self.starts = range(0, len(tokens) - block, stride)

    def _open(self):
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise ValueError(f"{self.path} is not a whole .npy file of numbers. Use np.save.") from error

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, index):
        start = self.starts[index]
        if self.tokens is None:
            self.tokens = self._open()
        return torch.from_numpy(np.array(self.tokens[start : start + self.block + 1], dtype=np.int64))

    def __getstate__(self):
        return self.__dict__ | {"tokens": None, "starts": range(len(self.starts))}


@wrong("TokenWindows", "accepts_short_file")
class TruncatesTheCount(Dataset):
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = (path, block, stride)
        self.tokens = None
        tokens = self._open()
        if tokens.ndim != 1 or not np.issubdtype(tokens.dtype, np.integer):
            raise ValueError(f"{path} holds {tokens.dtype} of shape {tokens.shape}, not one row of integers.")
        if int((len(tokens) - block - 1) / stride) + 1 < 1:
            raise ValueError(f"{path} has {len(tokens)} tokens, and one window takes {block + 1}.")
        self.starts = range(0, len(tokens) - block, stride)

    def _open(self):
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise ValueError(f"{self.path} is not a whole .npy file of numbers. Use np.save.") from error

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, index):
        start = self.starts[index]
        if self.tokens is None:
            self.tokens = self._open()
        return torch.from_numpy(np.array(self.tokens[start : start + self.block + 1], dtype=np.int64))

    def __getstate__(self):
        return self.__dict__ | {"tokens": None}


@wrong("TokenWindows", "accepts_matrix")
class SqueezesTheFile(Dataset):
    def __init__(self, path, block, stride=1):
        self.path, self.block, self.stride = (path, block, stride)
        self.tokens = None
        tokens = self._open()
        if tokens.squeeze().ndim != 1 or not np.issubdtype(tokens.dtype, np.integer):
            raise ValueError(f"{path} holds {tokens.dtype} of shape {tokens.shape}, not one row of integers.")
        if len(tokens) <= block:
            raise ValueError(f"{path} has {len(tokens)} tokens, and one window takes {block + 1}.")
        self.starts = range(0, len(tokens) - block, stride)

    def _open(self):
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise ValueError(f"{self.path} is not a whole .npy file of numbers. Use np.save.") from error

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, index):
        start = self.starts[index]
        if self.tokens is None:
            self.tokens = self._open()
        return torch.from_numpy(np.array(self.tokens[start : start + self.block + 1], dtype=np.int64))

    def __getstate__(self):
        return self.__dict__ | {"tokens": None}
