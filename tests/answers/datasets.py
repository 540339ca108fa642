import csv
import io
import math
import random
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, Dataset, Sampler, default_collate

from tests.answers import right, wrong
from tests.variants import variant


@right("pad_collate")
def with_pad_sequence(batch, pad_id=0):
    sequences, labels = zip(*batch)
    lengths = torch.LongTensor(list(map(len, sequences)))
    return pad_sequence(sequences, batch_first=True, padding_value=pad_id), lengths, torch.LongTensor(labels)


@wrong("pad_collate", "large_ids")
def through_floats(batch, pad_id=0):
    tokens, lengths, labels = with_pad_sequence(batch, pad_id)
    return tokens.float().long(), lengths, labels


@wrong("pad_collate", "zero_as_token")
def replaces_zeros(batch, pad_id=0):
    tokens, lengths, labels = with_pad_sequence(batch)
    return tokens.masked_fill(tokens == 0, pad_id), lengths, labels


@right("masked_sequence_loss")
def row_by_row(logits, targets, lengths):
    rows = zip(logits, targets, lengths)
    return sum(F.cross_entropy(z[:n], t[:n], reduction="sum") for z, t, n in rows) / lengths.sum()


@wrong("masked_sequence_loss", "any_padding")
def masks_afterwards(logits, targets, lengths):
    mask = torch.arange(targets.shape[1]) < lengths[:, None]
    return F.cross_entropy(logits.mT, targets, reduction="none")[mask].mean()


@wrong("masked_sequence_loss", "changed_input")
def overwrites_the_padding(logits, targets, lengths):
    targets[torch.arange(targets.shape[1]) >= lengths[:, None]] = -100
    return F.cross_entropy(logits.mT, targets)


@right("ReviewDataset")
class EagerReviews:
    encoding, strict, first_row = "utf-8-sig", True, 2
    lines = staticmethod(lambda text: io.StringIO(text, newline=""))
    is_empty = staticmethod(lambda row: not any(cell.strip() for cell in row))
    split = staticmethod(str.split)
    label = staticmethod(float)

    def __init__(self, path, vocabulary):
        text = Path(path).read_bytes().decode(self.encoding)
        delimiter = next((d for d in ";\t" if d in io.StringIO(text, newline="").readline()), ",")
        try:
            header, *rows = csv.reader(self.lines(text), delimiter=delimiter, strict=self.strict)
        except csv.Error as error:
            raise ValueError(str(error)) from None
        header = [name.strip().lower() for name in header]
        columns, self.samples = [header.index(name) for name in ("text", "label")], []
        for number, row in enumerate(rows, self.first_row):
            if self.is_empty(row):
                continue
            try:
                assert len(row) == len(header)
                words, label = (
                    self.split(row[columns[0]].lower().replace("’", "'")),
                    self.label(row[columns[1]]),
                )
                assert words and label in (0, 1)
            except (AssertionError, ValueError):
                raise ValueError(f"{path}: something is wrong in row {number}") from None
            self.samples.append(
                (torch.tensor([vocabulary.get(w, vocabulary["<unk>"]) for w in words]), int(label))
            )
        if not self.samples:
            raise ValueError("empty")

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


variant("ReviewDataset", "byte_order_mark", EagerReviews, encoding="utf-8")
variant("ReviewDataset", "open_quote", EagerReviews, strict=False)
variant("ReviewDataset", "row_not_named", EagerReviews, first_row=1)
variant("ReviewDataset", "quoted_line_break", EagerReviews, lines=str.splitlines)
variant(
    "ReviewDataset", "row_miscounted", EagerReviews, lines=lambda t: filter(str.strip, t.splitlines(True))
)
variant("ReviewDataset", "empty_cells_only", EagerReviews, is_empty=lambda row: not row)
variant("ReviewDataset", "white_space", EagerReviews, split=lambda text: text.split(" "))
variant("ReviewDataset", "decimal_label", EagerReviews, label=int)
variant("ReviewDataset", "bad_label", EagerReviews, label=lambda cell: int(float(cell)))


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


def _pad(batch, pad_id=0, **options):
    seqs, labels = zip(*batch)
    tokens = pad_sequence(list(seqs), **{"batch_first": True, "padding_value": pad_id, **options})
    return tokens, torch.tensor([len(s) for s in seqs]), torch.tensor(labels)


@right("pad_collate")
def pad_first(batch, pad_id=0):
    return _pad(batch, pad_id)


@right("pad_collate")
def pad_by_mask(batch, pad_id=0):
    lengths = torch.tensor([len(s) for s, _ in batch])
    tokens = torch.full((len(batch), int(lengths.max())), pad_id)
    tokens[torch.arange(tokens.shape[1]) < lengths[:, None]] = torch.cat([s for s, _ in batch])
    return tokens, lengths, torch.tensor([y for _, y in batch])


@right("pad_collate")
def pad_then_default_collate(batch, pad_id=0):
    n = max(len(s) for s, _ in batch)
    return tuple(default_collate([(F.pad(s, (0, n - len(s)), value=pad_id), len(s), y) for s, y in batch]))


@wrong("pad_collate", "time_first")
def pad_time_first(batch, pad_id=0):
    """Forgets batch_first."""
    return _pad(batch, pad_id, batch_first=False)


@wrong("pad_collate", "pads_with_zero")
def pad_ignores_id(batch, pad_id=0):
    """Always pads with 0."""
    return _pad(batch)


@wrong("pad_collate", "pads_left")
def pad_left(batch, pad_id=0):
    """Pads on the left."""
    return _pad(batch, pad_id, padding_side="left")


@wrong("pad_collate", "counts_other_tokens")
def pad_counts_tokens(batch, pad_id=0):
    """Lengths from tokens != pad_id."""
    tokens, _, labels = _pad(batch, pad_id)
    return tokens, (tokens != pad_id).sum(1), labels


@wrong("pad_collate", "padded_lengths")
def pad_lengths_after(batch, pad_id=0):
    """Measures the lengths after padding."""
    tokens, _, labels = _pad(batch, pad_id)
    return tokens, torch.tensor([len(t) for t in tokens]), labels


@wrong("pad_collate", "sorts")
def pad_sorted(batch, pad_id=0):
    """Sorts the batch by length."""
    return _pad(sorted(batch, key=lambda p: -len(p[0])), pad_id)


@wrong("pad_collate", "swapped_outputs")
def pad_swapped(batch, pad_id=0):
    """Returns labels before lengths."""
    a, b, c = _pad(batch, pad_id)
    return a, c, b


@wrong("pad_collate", "wrong_dtype")
def pad_via_lists(batch, pad_id=0):
    """Builds from lists with no dtype, so an all-empty batch is float."""
    n = max(len(s) for s, _ in batch)
    return torch.tensor([s.tolist() + [pad_id] * (n - len(s)) for s, _ in batch]), *_pad(batch)[1:]


KEYS = [
    "DataLoader(rows, batch_size=5), batch[0]",
    "DataLoader(rows, batch_size=30, shuffle=True), batch[0]",
    "DataLoader(rows), batch[0]",
    "DataLoader(rows, batch_size=5, sampler=range(0, 23, 2)), batch[0]",
    "DataLoader(Subset(rows, [7] * 9), batch_size=6, drop_last=True), batch[0]",
    "DataLoader(rows.tensors[0], batch_size=5), batch[0]",
    "DataLoader(records, batch_size=7), batch['ids'][0]",
    "DataLoader(records, batch_size=7), batch['pair'][1]",
]
SHAPES = [(3, 4), (23, 4), (1, 4), (2, 4), (6, 4), (4,), (2,), (2, 6)]


def _shapes(changes):
    return {key: changes.get(i, SHAPES[i]) for i, key in enumerate(KEYS)}


@right("last_batch_shapes")
def shapes_first():
    return _shapes({})


@right("last_batch_shapes")
def shapes_as_sizes():
    return {key: torch.Size(shape) for key, shape in _shapes({}).items()}


@wrong("last_batch_shapes", "list_in_a_record")
def shapes_list_is_sample():
    """Takes batch['ids'][0] for the first sample's ids."""
    return _shapes({6: (3,)})


@wrong("last_batch_shapes", "bare_tensor")
def shapes_plain_is_tuple():
    """Thinks a plain tensor's batch is a list of fields."""
    return _shapes({5: (3, 4)})


@wrong("last_batch_shapes", "default_size")
def shapes_no_batch_axis():
    """Thinks batch_size=1 adds no axis."""
    return _shapes({2: (4,)})


@wrong("last_batch_shapes", "short_batch")
def shapes_first_batch():
    """Gives the first batch and not the last."""
    return _shapes({0: (5, 4), 3: (5, 4), 6: (7,), 7: (7, 6)})


@wrong("last_batch_shapes", "wrong_type")
def shapes_no_comma():
    """Writes (4) for (4,)."""
    return _shapes({5: 4, 6: 2})


def _mask(targets, lengths):
    return torch.arange(targets.shape[1]) < lengths[:, None]


def _each(logits, targets, lengths):
    mask = _mask(targets, lengths)
    return F.cross_entropy(logits.transpose(1, 2), targets * mask, reduction="none") * mask


@right("masked_sequence_loss")
def loss_first(logits, targets, lengths):
    mask = _mask(targets, lengths)
    return F.cross_entropy(logits[mask], targets[mask])


@right("masked_sequence_loss")
def loss_ignore_index(logits, targets, lengths):
    return F.cross_entropy(logits.mT, targets.masked_fill(~_mask(targets, lengths), -100))


@right("masked_sequence_loss")
def loss_loop(logits, targets, lengths):
    terms = [x[t].logsumexp(0) - x[t, y[t]] for x, y, n in zip(logits, targets, lengths) for t in range(n)]
    return sum(terms) / len(terms)


@wrong("masked_sequence_loss", "divides_by_all")
def loss_counts_padding(logits, targets, lengths):
    """Divides by all positions."""
    return _each(logits, targets, lengths).mean()


@wrong("masked_sequence_loss", "mean_of_means")
def loss_mean_of_means(logits, targets, lengths):
    """Averages each row first."""
    return (_each(logits, targets, lengths).sum(1) / lengths.clamp(min=1))[lengths > 0].mean()


@wrong("masked_sequence_loss", "any_padding")
def loss_masks_late(logits, targets, lengths):
    """Feeds the padding's invalid targets to cross_entropy."""
    return F.cross_entropy(logits.mT, targets, reduction="none")[_mask(targets, lengths)].mean()


@wrong("masked_sequence_loss", "changed_input")
def loss_mutates(logits, targets, lengths):
    """Writes -100 into targets."""
    targets[~_mask(targets, lengths)] = -100
    return F.cross_entropy(logits.mT, targets)


@wrong("masked_sequence_loss", "large_logits")
def loss_unstable(logits, targets, lengths):
    """Takes log of softmax."""
    mask = _mask(targets, lengths)
    return F.nll_loss(logits[mask].softmax(-1).log(), targets[mask])


@wrong("masked_sequence_loss", "one_too_many")
def loss_off_by_one(logits, targets, lengths):
    """Uses <= in the mask."""
    return loss_first(logits, targets, lengths + 1)


@wrong("masked_sequence_loss", "extra_padding")
def loss_mask_from_max(logits, targets, lengths):
    """Mask is only lengths.max() wide."""
    mask = torch.arange(lengths.max()) < lengths[:, None]
    return F.cross_entropy(logits[mask], targets[mask])


@wrong("masked_sequence_loss", "reshaped")
def loss_reshape_not_transpose(logits, targets, lengths):
    """Moves the class axis with reshape."""
    b, n, c = logits.shape
    return F.cross_entropy(logits.reshape(b, c, n), targets.masked_fill(~_mask(targets, lengths), -100))


@wrong("masked_sequence_loss", "classes_on_axis_one")
def loss_no_transpose(logits, targets, lengths):
    """Leaves the classes on axis 2."""
    return F.cross_entropy(logits, targets.masked_fill(~_mask(targets, lengths), -100))


class _Reviews(Dataset):
    encoding, strict, delimiters, caught, start = "utf-8-sig", True, ",;\t", csv.Error, 2

    def rows(self, path):
        with open(path, encoding=self.encoding, newline="") as file:
            first = file.readline()
            file.seek(0)
            delimiter = next((d for d in self.delimiters if d in first), ",")
            try:
                return list(csv.reader(file, delimiter=delimiter, strict=self.strict))
            except self.caught as error:
                raise ValueError(f"bad quoting: {error}") from error

    def empty(self, row):
        return not "".join(row).strip()

    def numbered(self, rows):
        return enumerate(rows, self.start)

    def label(self, cell):
        return float(cell)

    def words(self, text):
        return text.lower().replace("’", "'").split()

    def misfit(self, row, header):
        return len(row) != len(header)

    def missing(self, name):
        return f"no column {name!r}"

    def bad(self, number, why):
        raise ValueError(f"row {number}: {why}")

    def unknown(self, vocabulary):
        return vocabulary["<unk>"]

    def __init__(self, path, vocabulary):
        rows = self.rows(path)
        if not rows:
            raise ValueError("the file is empty")
        header = [name.strip().lower() for name in rows[0]]
        for name in ("text", "label"):
            if name not in header:
                raise ValueError(self.missing(name))
        self.samples = []
        for number, row in self.numbered(rows[1:]):
            if self.empty(row):
                continue
            if self.misfit(row, header):
                self.bad(number, f"{len(row)} cells, but the header has {len(header)}")
                continue
            words, cell = self.words(row[header.index("text")]), row[header.index("label")]
            try:
                label = self.label(cell)
            except ValueError:
                label = None
            if label not in (0, 1) or not words:
                self.bad(number, f"bad label {cell!r}" if words else "empty text")
                continue
            ids = [vocabulary.get(word, self.unknown(vocabulary)) for word in words]
            self.samples.append((torch.tensor(ids), int(label)))
        if not self.samples:
            raise ValueError("no reviews")

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


@right("ReviewDataset")
class ReviewsFirst(_Reviews):
    pass


@right("ReviewDataset")
class ReviewsFromBytes(_Reviews):
    def rows(self, path):
        text = Path(path).read_bytes().decode().removeprefix("\ufeff")
        delimiter = max(",;\t", key=(text.splitlines() or [""])[0].count)
        file = io.StringIO(text, newline=None)
        try:
            return list(csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(str(error)) from None

    def bad(self, number, why):
        raise ValueError(f"{why} (#{number})")


@right("ReviewDataset")
class ReviewsHelpfulMessage(_Reviews):
    def missing(self, name):
        return f"column {name!r} is missing; the file needs 'text' and 'label'"


@wrong("ReviewDataset", "byte_order_mark")
class ReviewsKeepBom(_Reviews):
    """Reads as plain utf-8."""

    encoding = "utf-8"


@wrong("ReviewDataset", "open_quote")
class ReviewsNotStrict(_Reviews):
    """Forgets strict."""

    strict = False


@wrong("ReviewDataset", "csv_error_escapes")
class ReviewsCsvError(_Reviews):
    """Lets csv.Error escape."""

    caught = ()


@wrong("ReviewDataset", "other_delimiter")
class ReviewsNoTabs(_Reviews):
    """Does not know tabs."""

    delimiters = ",;"


@wrong("ReviewDataset", "row_not_named")
class ReviewsFromOne(_Reviews):
    """Numbers the first review 1."""

    start = 1


@wrong("ReviewDataset", "row_miscounted")
class ReviewsFilterFirst(_Reviews):
    """Drops empty rows before numbering."""

    def numbered(self, rows):
        return enumerate([row for row in rows if not self.empty(row)], 2)


@wrong("ReviewDataset", "bad_label")
class ReviewsTruncate(_Reviews):
    """int(float(cell)) takes 0.5 for 0."""

    def label(self, cell):
        return int(float(cell))


@wrong("ReviewDataset", "decimal_label")
class ReviewsIntOnly(_Reviews):
    """int(cell) refuses 1.0."""

    def label(self, cell):
        return int(cell)


@wrong("ReviewDataset", "white_space")
class ReviewsSplitSpace(_Reviews):
    """Splits at single spaces only."""

    def words(self, text):
        return text.strip().lower().replace("’", "'").split(" ") if text.strip() else []


@wrong("ReviewDataset", "curly_apostrophe")
class ReviewsCurly(_Reviews):
    """Keeps curly apostrophes."""

    def words(self, text):
        return text.lower().split()


@wrong("ReviewDataset", "wrong_cell_count")
class ReviewsExtraCells(_Reviews):
    """Accepts rows with too many cells."""

    def misfit(self, row, header):
        return len(row) < len(header)


@wrong("ReviewDataset", "bad_label")
class ReviewsSkipBad(_Reviews):
    """Skips bad rows quietly."""

    def bad(self, number, why):
        pass


@wrong("ReviewDataset", "unknown_word")
class ReviewsUnkOne(_Reviews):
    """Hard-codes <unk> as 1."""

    def unknown(self, vocabulary):
        return 1


@wrong("ReviewDataset", "empty_cells_only")
class ReviewsSpacesNotEmpty(_Reviews):
    """Does not skip a row whose cells hold only spaces."""

    def empty(self, row):
        return not any(row)


@right("ReviewDataset")
class ReviewsVagueColumn(_Reviews):
    """Names both of the columns that it needs, whichever is missing."""

    def missing(self, name):
        return "need text and label"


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


@right("ReviewDataset")
class ReviewsFreshTensors(_Reviews):
    def __getitem__(self, index):
        ids, label = self.samples[index]
        return torch.as_tensor(ids.tolist(), dtype=torch.long), label


@wrong("ReviewDataset", "quoted_line_break")
class ReviewsSplitlines(_Reviews):
    """Feeds splitlines() to csv, so words round a quoted line break are glued together."""

    def rows(self, path):
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
        delimiter = next((d for d in ",;\t" if lines and d in lines[0]), ",")
        try:
            return list(csv.reader(lines, delimiter=delimiter, strict=True))
        except csv.Error as error:
            raise ValueError(str(error)) from None


@wrong("ReviewDataset", "column_not_named")
class ReviewsAlwaysBlamesText(_Reviews):
    """Blames 'text' whichever column is missing."""

    def missing(self, name):
        return "no column 'text'"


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


@wrong("pad_collate", "counts_nonzero")
def collate_counts_nonzero(batch, pad_id=0):
    padded = pad_sequence([tokens for tokens, _ in batch], batch_first=True, padding_value=pad_id)
    return padded, padded.count_nonzero(1), torch.tensor([label for _, label in batch])


variant(
    "ReviewDataset", "wrong_cell_count", _Reviews, misfit=lambda row, header: not 2 <= len(row) <= len(header)
)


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


@right("ReviewDataset")
class ReviewsByParts(Dataset):
    lines = staticmethod(lambda text: io.StringIO(text, newline=""))
    words = staticmethod(str.split)
    header = staticmethod(lambda text: text.splitlines()[0] if text else "")

    def __init__(self, path, vocabulary):
        header, *rows = self._read(path)
        self.vocabulary, names = vocabulary, [name.lower() for name in header]
        self.reviews = [self._review(number, row, names) for number, row in enumerate(rows, 2) if any(row)]
        if not self.reviews:
            raise ValueError("no reviews")

    def __len__(self):
        return len(self.reviews)

    def __getitem__(self, index):
        text, label = self.reviews[index]
        words = self.words(text.lower().replace("’", "'"))
        return torch.tensor([self.vocabulary.get(word, self.vocabulary["<unk>"]) for word in words]), label

    def _review(self, number, row, header):
        text, label = header.index("text"), header.index("label")
        if len(row) != len(header) or not row[text]:
            raise ValueError(f"row {number}")
        try:
            return row[text], (0, 1).index(float(row[label]))
        except ValueError:
            raise ValueError(f"row {number}") from None

    def _read(self, path):
        text = Path(path).read_bytes().decode("utf-8-sig")
        reader = csv.reader(self.lines(text), delimiter=max(",;\t", key=self.header(text).count), strict=True)
        try:
            return [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise ValueError(error) from error


@wrong("ReviewDataset", "delimiter_and_more")
class HeaderEndsAtLineFeed(ReviewsByParts):
    header = staticmethod(lambda text: text.split("\n")[0])


@wrong("ReviewDataset", "delimiter_and_more")
class StripsEachLine(ReviewsByParts):
    lines = staticmethod(lambda text: [line.strip() + "\n" for line in io.StringIO(text, newline="")])


@wrong("ReviewDataset", "other_white_space")
class BreaksAtAnySeparator(ReviewsByParts):
    lines = staticmethod(lambda text: text.splitlines(keepends=True))


@wrong("ReviewDataset", "similar_names")
class FindsPartOfAName(ReviewsByParts):
    def _review(self, number, row, header):
        names = [next((name for name in ("text", "label") if name in cell), cell) for cell in header]
        return super()._review(number, row, names)


@wrong("ReviewDataset", "punctuation")
class DropsRepeatedReviews(ReviewsByParts):
    def __init__(self, path, vocabulary):
        super().__init__(path, vocabulary)
        self.reviews = list(dict(self.reviews).items())


@wrong("ReviewDataset", "bad_label")
class ReadsDecimalCommas(ReviewsByParts):
    def _read(self, path):
        rows = super()._read(path)
        has_semicolons = ";" in self.header(Path(path).read_text(encoding="utf-8"))
        return [[cell.replace("1,0", "1.0") if has_semicolons else cell for cell in row] for row in rows]


@wrong("ReviewDataset", "other_white_space")
class SplitsAtSpacesAndBreaks(ReviewsByParts):
    words = staticmethod(lambda text: filter(None, text.replace("\r", " ").replace("\n", " ").split(" ")))


@wrong("ReviewDataset", "punctuation")
class StripsPunctuation(ReviewsByParts):
    words = staticmethod(lambda text: [word.strip(".!?") for word in text.split()])
