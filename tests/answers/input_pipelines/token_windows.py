import numpy as np
import torch
from torch.utils.data import Dataset

from tests.answers import right, wrong
from tests.answers.variants import edited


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


class Original(Dataset):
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
        return self.__dict__ | {"tokens": None}


edited(
    "TokenWindows",
    "wrong_tokens",
    Original,
    ('{"tokens": None}', '{"tokens": None, "starts": range(len(self.starts))}'),
)
edited(
    "TokenWindows",
    "accepts_short_file",
    Original,
    ("len(tokens) <= block", "int((len(tokens) - block - 1) / stride) + 1 < 1"),
)
edited("TokenWindows", "accepts_matrix", Original, ("tokens.ndim", "tokens.squeeze().ndim"))
