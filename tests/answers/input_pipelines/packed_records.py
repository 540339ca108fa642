import itertools

import numpy as np
from torch.utils.data import Dataset

from tests.answers import right, wrong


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
