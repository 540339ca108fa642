from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from helpers.grading import Answer, Draw, Exercise
from helpers.reference import datasets as reference

Batch = list[tuple[Tensor, int]]
PARTS = ("tokens", "lengths", "labels")

pad_collate = Exercise(
    reference.pad_collate,
    hints=[
        "`zip(*batch)` turns a list of pairs into two tuples. Which of them cannot simply be stacked?",
        "Measure the sequences before you pad them: afterwards, padding looks like any other token.",
        "Separate the sequences from the labels. Fill a matrix with `pad_id` and copy each sequence into its "
        "row, or give `pad_sequence` the two options that it needs. Make the other two with `torch.tensor`.",
    ],
)


def _batch(*rows: tuple[list[int], int]) -> Batch:
    return [(torch.tensor(tokens, dtype=torch.int64), label) for tokens, label in rows]


def _collate(answer: Answer, batch: Batch, *args: int, **kwargs: int) -> dict[str, Tensor]:
    return dict(zip(PARTS, answer(batch, *args, **kwargs), strict=True))


@pad_collate.case("sequences of one length")
def equal_lengths(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([5, 3, 8], 4), ([2, 9, 4], 1)), 0)


@pad_collate.case(
    "the longest comes first",
    cause="Sequences of one length work, but not those that need padding.",
    control=equal_lengths,
    explains_crash=True,
)
def needs_padding(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([5, 3, 8, 6], 2), ([2, 9], 0), ([7], 1)), 0)


@pad_collate.case(
    "the longest is in the middle",
    cause="It works when the longest sequence comes first, but not otherwise. The longest sets the width "
    "wherever it stands, and the samples keep their order.",
    control=needs_padding,
    explains_crash=True,
)
def any_order(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([2, 9], 1), ([5, 3, 8, 6, 4], 0), ([7], 3), ([6, 6, 2], 1)), 0)


@pad_collate.case(
    "another pad_id",
    cause="Padding with 0 works, but not with another `pad_id`.",
    control=any_order,
    explains_crash=True,
)
def other_pad_id(answer: Answer, draw: Draw) -> object:
    return [_collate(answer, _batch(([2, 9, 4], 1), ([7], 0)), pad_id=i) for i in (50, -100)]


@pad_collate.case(
    "no pad_id given",
    cause="It works when `pad_id` is given, but not when it is left out. The default is `pad_id=0`.",
    control=any_order,
    explains_crash=True,
)
def default_pad_id(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([2, 9, 4], 1), ([7], 0)))


@pad_collate.case(
    "pad_id inside and at the end of a sequence",
    cause="A real token that equals `pad_id` goes wrong. It stays, and it counts towards the length.",
    control=other_pad_id,
    explains_crash=True,
)
def pad_id_as_token(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([4, 3, 8, 6], 1), ([2, 3], 0), ([3], 1)), 3)


@pad_collate.case(
    "a token 0, with another pad_id",
    cause="With another `pad_id`, a real token 0 goes wrong. It stays, and it counts towards the length.",
    control=other_pad_id,
)
def zero_as_token(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([4, 0, 8], 1), ([0], 0)), 9)


@pad_collate.case(
    "one sample, and sequences of one token",
    cause="Larger batches work, but not a batch of one sample, or not sequences of one token. The results "
    "keep all their axes, also those of size 1.",
    control=any_order,
    explains_crash=True,
)
def size_one(answer: Answer, draw: Draw) -> object:
    return [_collate(answer, _batch(([4, 2, 8], 1))), _collate(answer, _batch(([4], 1), ([6], 0)))]


@pad_collate.case(
    "an empty sequence",
    cause="An empty sequence goes wrong. It is a row of padding, with length 0.",
    control=any_order,
    explains_crash=True,
)
def empty_sequence(answer: Answer, draw: Draw) -> object:
    return [_collate(answer, _batch(([], 1), ([4, 2, 8], 0))), _collate(answer, _batch(([], 1), ([], 0)))]


@pad_collate.case(
    "large ids",
    cause="Small ids work, but large ones do not. A float32 holds every int only up to 2**24, and an "
    "int32 none from 2**31 on.",
    control=any_order,
    explains_crash=True,
)
def large_ids(answer: Answer, draw: Draw) -> object:
    return _collate(answer, _batch(([2**24 + 1, 2**31 + 5, 7], 1), ([3], 0)))


@pad_collate.case(
    "long sequences",
    cause="Short sequences work, but long ones do not. A sequence may have any length.",
    control=any_order,
)
def long_sequences(answer: Answer, draw: Draw) -> object:
    return _collate(answer, [(1 + draw.integers(99, length), length % 2) for length in (130, 2101, 7)])


@pad_collate.slips(
    time_first="Your tokens have one column per sample. They need one row: `batch_first=True`.",
    swapped_outputs="The labels and the lengths are swapped. The order is tokens, lengths, labels.",
    pads_left="You pad on the left. The padding goes after the tokens.",
    sorts="You sort the batch by length. Keep the order as it is given.",
    padded_lengths="Your lengths are those after padding. Each sequence keeps its own.",
    last_positions="Your lengths are one too small.",
    cuts_to_shortest="You cut the sequences down to the shortest. Pad them to the longest.",
    first_is_longest="You take the first sequence's length for the longest.",
    pads_with_zero="You pad with 0, whatever `pad_id` is.",
    counts_other_tokens="You count the tokens that differ from `pad_id`, but a real token can equal it.",
    sorts_shortest_first="Your samples come out from the shortest to the longest. Keep the order as it is "
    "given.",
    lengths_of_pairs="Every length that you return is 2, which is the length of a pair. It should be that "
    "of the tokens.",
    counts_padding="Your lengths are the amounts of padding. They should count the real tokens.",
    counts_nonzero="Your lengths count the entries that are not 0. A real token can be 0, and the padding "
    "need not be.",
    zero_as_token="Every 0 comes out as `pad_id`, also where it was a real token.",
)
def slipped_collate(slip: str, batch: Batch, pad_id: int = 0) -> tuple[Tensor, ...]:
    if slip == "sorts":
        batch = sorted(batch, key=lambda sample: -len(sample[0]))
    if slip == "sorts_shortest_first":
        batch = sorted(batch, key=lambda sample: len(sample[0]))
    lengths = torch.tensor([len(tokens) for tokens, _ in batch])
    width = int({"cuts_to_shortest": lengths.min(), "first_is_longest": lengths[0]}.get(slip, lengths.max()))
    rows = []
    for tokens, _ in batch:
        sides = (width - len(tokens), 0) if slip == "pads_left" else (0, width - len(tokens))
        rows.append(F.pad(tokens, sides, value=0 if slip == "pads_with_zero" else pad_id))
    padded, labels = (
        torch.stack(rows, dim=int(slip == "time_first")),
        torch.tensor([label for _, label in batch]),
    )
    if slip == "zero_as_token":
        padded = padded.where(padded != 0, pad_id)
    lengths = {
        "counts_other_tokens": (padded != pad_id).sum(1),
        "counts_nonzero": (padded != 0).sum(1),
        "padded_lengths": 0 * lengths + width,
        "last_positions": lengths - 1,
        "lengths_of_pairs": 0 * lengths + 2,
        "counts_padding": width - lengths,
    }.get(slip, lengths)
    return (padded, labels, lengths) if slip == "swapped_outputs" else (padded, lengths, labels)


CLASSES = 6

masked_sequence_loss = Exercise(
    reference.masked_sequence_loss,
    hints=[
        "If you padded the same batch further, the loss would have to stay the same. So would it if you "
        "joined all the real positions into one long sequence.",
        "Only `lengths` knows what is real. And the padding has to go before the loss sees it, since its "
        "targets may not be classes at all. What shape does a boolean mask leave?",
        "Build a boolean mask from the positions and the lengths. Select the real logits and targets with "
        "it, which also flattens them, and take the ordinary mean loss.",
    ],
)


def _sequences(draw: Draw, lengths: list[int], longest: int, padding: int = 0) -> list[Tensor]:
    """No real target is 0."""
    sizes, targets = torch.tensor(lengths), 1 + draw.integers(CLASSES - 1, len(lengths), longest)
    targets[torch.arange(longest) >= sizes[:, None]] = padding
    return [2 * draw(len(lengths), longest, CLASSES), targets, sizes]


@masked_sequence_loss.case("no padding, and as many positions as classes")
def square(answer: Answer, draw: Draw) -> None:
    answer(*_sequences(draw, [CLASSES, CLASSES], CLASSES))


@masked_sequence_loss.case("no padding")
def unpadded(answer: Answer, draw: Draw) -> None:
    answer(*_sequences(draw, [4, 4, 4], 4))


@masked_sequence_loss.case(
    "padding",
    cause="It works with no padding, but not with some.",
    control=unpadded,
    explains_crash=True,
)
def padded(answer: Answer, draw: Draw) -> None:
    answer(*_sequences(draw, [2, 5, 1], 5))


@masked_sequence_loss.case(
    "0 is a real target too",
    cause="A real target of 0 goes wrong. Only `lengths` says what is padding.",
    control=padded,
)
def zero_is_a_class(answer: Answer, draw: Draw) -> None:
    logits, targets, lengths = _sequences(draw, [2, 5, 1], 5)
    targets[0, 1] = targets[1, 2] = 0
    answer(logits, targets, lengths)


@masked_sequence_loss.case(
    "other values in the padding",
    cause="It works when the padding's targets are 0, but not with other values there. They may be any "
    "int, and `F.cross_entropy` raises for most ints that are not classes.",
    control=padded,
    explains_crash=True,
)
def any_padding(answer: Answer, draw: Draw) -> None:
    for padding in (3, -1, 99, -100):
        answer(*_sequences(draw, [2, 5, 1], 5, padding))


@masked_sequence_loss.case(
    "every sequence is padded",
    cause="It works when one sequence fills its row, but not when every row has padding. The tensors may "
    "be wider than the largest of `lengths`.",
    control=padded,
    explains_crash=True,
)
def extra_padding(answer: Answer, draw: Draw) -> None:
    answer(*_sequences(draw, [2, 3, 1], 7))


@masked_sequence_loss.case(
    "an empty sequence, and a batch of one",
    cause="An empty sequence, or a batch of one, goes wrong.",
    control=extra_padding,
    explains_crash=True,
)
def tiny(answer: Answer, draw: Draw) -> None:
    answer(*_sequences(draw, [0, 4, 1], 4))
    answer(*_sequences(draw, [1], 1))


@masked_sequence_loss.case(
    "large logits",
    cause="Small logits work, but not logits in the hundreds. In float32, `exp` overflows above 88, and a "
    "very small probability rounds to 0.",
    control=padded,
    tolerance=1e-4,
)
def large_logits(answer: Answer, draw: Draw) -> None:
    logits, targets, lengths = _sequences(draw, [2, 5, 1], 5)
    answer(100 * logits, targets, lengths)


@masked_sequence_loss.case(
    "the gradient",
    cause="The loss is right, but its gradient is not. It should reach every real position, and be zero "
    "at the padding.",
    control=padded,
)
def wrong_gradient(answer: Answer, draw: Draw) -> object:
    logits, targets, lengths = _sequences(draw, [2, 5, 1], 5)
    return {
        "gradient of the logits": answer.gradient(answer(logits.requires_grad_(), targets, lengths), logits)
    }


@masked_sequence_loss.slips(
    classes_on_axis_one="`F.cross_entropy` reads axis 1 as the classes, and you give it the positions there.",
    reshaped="You reshape the logits where you mean to swap two axes, which scrambles them.",
    summed="You return the sum, and not the mean.",
    per_sequence="You divide by the number of sequences. Divide by the number of real positions.",
    no_mask="The padding counts as if it were real.",
    divides_by_all="The padding adds nothing to your sum, but it is still counted in the divisor.",
    mean_of_means="You average each sequence first, so a position in a short one counts for more.",
    one_too_many="Your mask lets the first padded position through. Positions run from 0 to length - 1.",
    mask_from_targets="You treat every target of 0 as padding, but 0 is a class too. Use `lengths`.",
    one_too_few="You leave out the last real position of each sequence. Positions run from 0 to length - 1.",
    inverted_mask="Your loss is that of the padding, and the real positions are left out.",
    softmax_first="You apply softmax to the logits, and `F.cross_entropy` applies it again.",
    per_position="You divide by the width of a row. Divide by the number of real positions in the batch.",
)
def slipped_loss(slip: str, logits: Tensor, targets: Tensor, lengths: Tensor) -> Any:
    real = torch.arange(targets.shape[1]) < lengths[:, None] + (slip == "one_too_many") - int(
        slip == "one_too_few"
    )
    real = {"no_mask": torch.ones_like(real), "mask_from_targets": targets != 0, "inverted_mask": ~real}.get(
        slip, real
    )
    scores = {"classes_on_axis_one": logits, "reshaped": logits.reshape(logits.mT.shape)}.get(slip, logits.mT)
    scores = scores.softmax(1) if slip == "softmax_first" else scores
    each = F.cross_entropy(scores, targets.where(real, -100), reduction="none")
    if slip == "mean_of_means":
        return (each.sum(1) / lengths).mean()
    divisors = {
        "summed": 1,
        "per_sequence": len(lengths),
        "divides_by_all": real.numel(),
        "per_position": real.shape[1],
    }
    return each.sum() / divisors.get(slip, int(real.sum()))
