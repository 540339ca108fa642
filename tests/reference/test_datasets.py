import csv
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from helpers.data import REVIEWS_CSV, load_reviews
from helpers.reference import datasets

seeds = st.integers(0, 10**6)
WORDS = ["<unk>", "good", "it's", "café", "a,b", 'say"so', "x;y"]
VOCABULARY = {word: number for number, word in enumerate(WORDS)}


@given(st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=1, max_size=4), st.integers(-1, 5))
def test_pad_collate_equals_pad_sequence(rows, pad_id):
    sequences = [torch.tensor(row, dtype=torch.int64) for row in rows]
    tokens, lengths, labels = datasets.pad_collate([(s, n) for n, s in enumerate(sequences)], pad_id)
    assert_close(tokens, pad_sequence(sequences, batch_first=True, padding_value=pad_id))
    assert (lengths.tolist(), labels.tolist()) == ([len(row) for row in rows], list(range(len(rows))))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4).filter(any), seeds)
def test_the_masked_loss_equals_ignore_index(lengths, seed):
    torch.manual_seed(seed)
    logits, targets = torch.randn(len(lengths), 5, 3), torch.randint(3, (len(lengths), 5))
    ignored = targets.clone()
    for row, length in zip(ignored, lengths, strict=True):
        row[length:] = -100
    ours = datasets.masked_sequence_loss(logits, targets, torch.tensor(lengths))
    assert_close(ours, F.cross_entropy(logits.mT, ignored))


@given(
    st.lists(st.tuples(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(0, 1)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([" ", "\n", "\N{NO-BREAK SPACE}"]),
    st.permutations(["Text", " label", "note"]),
    st.sampled_from(["{}", "{:.1f}", "{:.0E}"]),
)
def test_reviews_survive_being_saved_in_any_form(
    reviews, delimiter, line_end, encoding, gap, columns, number
):
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder) / "my reviews é.csv", "w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, columns, delimiter=delimiter, lineterminator=line_end)
            writer.writeheader()
            for ids, label in reviews:
                text = gap.join(WORDS[i] for i in ids).upper().replace("'", "’")
                writer.writerows([{"Text": text, " label": number.format(label)}, {}])
        dataset = datasets.ReviewDataset(path, VOCABULARY)
    assert [(ids.tolist(), label) for ids, label in dataset] == reviews


def test_an_accent_may_be_a_character_of_its_own(tmp_path):
    (tmp_path / "mac.csv").write_text("text,label\ncafe\N{COMBINING ACUTE ACCENT},1\n", encoding="utf-8")
    assert datasets.ReviewDataset(tmp_path / "mac.csv", VOCABULARY)[0][0].item() == VOCABULARY["café"]


def test_a_space_may_come_before_a_quoted_cell(tmp_path):
    (tmp_path / "typed.csv").write_text('label, text\n1, "good a,b"\n', encoding="utf-8")
    assert datasets.ReviewDataset(tmp_path / "typed.csv", VOCABULARY)[0][0].tolist() == [1, 4]


def test_the_bundled_reviews_are_read_in_full():
    texts, labels = load_reviews()
    assert datasets.ReviewDataset(REVIEWS_CSV, VOCABULARY).reviews == list(
        zip(texts, labels.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "column 'text'"),
        (b"My reviews,\ntext,label\ngood,1\n", "column 'text'.*my reviews"),
        (b"text,label\n,\n", "no reviews"),
        (b"text,label\n\ngood, bad,1\n", "Row 3 has 3 cells"),
        (b'text,label\n"a\nb",1\n,1\n', "Row 3 has no text"),
        (b"text,label\ngood,#DIV/0!\n", "Row 2 has the label '#DIV/0!'"),
        (b'label,text\n1,good\n1,"good\n0,bad\n', "Row 3 .* quotes"),
        ("text,label\ncafé,1\n".encode("cp1252"), "CSV UTF-8"),
        ("text\tlabel\ngood\t1\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        datasets.ReviewDataset(tmp_path / "bad.csv", VOCABULARY)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=15), st.integers(1, 9), seeds)
def test_the_sampler_balances_a_real_loader(labels, per_class, seed):
    sampler = datasets.BalancedSampler(torch.tensor(labels), per_class, torch.Generator().manual_seed(seed))
    uses = Counter(torch.cat(list(DataLoader(range(len(labels)), 4, sampler=sampler))).tolist())
    assert uses.total() == len(sampler) == per_class * len(set(labels))
    assert all(abs(uses[index] - per_class / labels.count(label)) < 1 for index, label in enumerate(labels))


@given(st.integers(0, 12), st.integers(1, 6), st.booleans(), seeds)
def test_the_loader_equals_pytorchs_on_the_same_order(size, batch_size, drop_last, seed):
    data = TensorDataset(torch.arange(size), torch.arange(2.0 * size).view(size, 2))
    order = torch.randperm(size, generator=torch.Generator().manual_seed(seed)).tolist()
    for shuffle in (False, True):
        generator = torch.Generator().manual_seed(seed)
        ours = datasets.MiniLoader(data, batch_size, shuffle, drop_last, generator=generator)
        theirs = DataLoader(data, batch_size, sampler=order if shuffle else None, drop_last=drop_last)
        assert len(ours) == len(theirs)
        assert_close(list(ours), list(theirs))
