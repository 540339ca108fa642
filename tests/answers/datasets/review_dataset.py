import csv
import io
from pathlib import Path

import torch
from torch.utils.data import Dataset

from tests.answers import right, wrong
from tests.answers.variants import variant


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


variant(
    "ReviewDataset", "wrong_cell_count", _Reviews, misfit=lambda row, header: not 2 <= len(row) <= len(header)
)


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
