import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import PASSES, keep


@right("padded_step")
def skips_empty_ones(model, optimizer, micro_batches, max_norm, clip_each=False):
    counts = [targets.ne(-100).sum() for _, targets in micro_batches]
    model.zero_grad()
    for (ids, targets), count in zip(micro_batches, counts):
        if count:
            (F.cross_entropy(model(ids).mT, targets) * count / sum(counts)).backward()
        if clip_each:
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


@wrong("padded_step", "clipping")
def clips_each(*arguments):
    skips_empty_ones(*arguments, clip_each=True)


@wrong("padded_step", "holds_several")
def sums_the_losses(model, optimizer, micro_batches, max_norm):
    optimizer.zero_grad()
    total = sum(F.cross_entropy(model(ids).mT, y, reduction="sum") for ids, y in micro_batches)
    (total / sum(y.ne(-100).sum() for _, y in micro_batches)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


def pad(bug):
    def step(model, optimizer, micro_batches, max_norm):
        if bug != "no_zero":
            optimizer.zero_grad()
        n = sum(
            t.numel() if bug == "numel" else int((t > 0 if bug == "positive" else t != -100).sum())
            for _, t in micro_batches
        )
        for ids, t in micro_batches:
            real = (t != -100).sum()
            if bug in ("skip", "by_count") and not real:
                continue
            logits = model(ids).flatten(0, 1)
            if bug in ("skip", "weighted_mean"):
                loss = F.cross_entropy(logits, t.flatten()) * real / n
            elif bug == "by_count":
                loss = F.cross_entropy(logits, t.flatten()) / len(micro_batches)
            elif bug == "mean_over_n":
                loss = F.cross_entropy(logits, t.flatten()) / n
            else:
                loss = F.cross_entropy(logits, t.flatten(), reduction="sum") / n
            loss.backward()
            if bug == "clip_inside":
                nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        if bug == "value":
            nn.utils.clip_grad_value_(model.parameters(), max_norm)
        elif bug != "clip_late":
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        if bug == "clip_late":
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)

    return step


for bug, mistake in {
    "first": PASSES,
    "skip": PASSES,
    "weighted_mean": PASSES,
    "no_zero": "old_gradients",
    "numel": "counts_padding",
    "positive": "skips_token_zero",
    "by_count": "padding",
    "mean_over_n": "divides_a_mean",
    "clip_inside": "clipping",
    "value": "clips_by_value",
    "clip_late": "never_clips",
}.items():
    keep("padded_step", mistake, bug, pad(bug))


@wrong("padded_step", "one_sequence")
def squeezes_the_targets(model, optimizer, micro_batches, max_norm):
    real_targets = sum((int((targets != -100).sum()) for _, targets in micro_batches))
    optimizer.zero_grad()
    for ids, targets in micro_batches:
        loss = F.cross_entropy(model(ids).flatten(0, 1), targets.squeeze().flatten(0, 1), reduction="sum")
        (loss / real_targets).backward()
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


@wrong("padded_step", "wrong_step_count")
def steps_inside_the_loop(model, optimizer, micro_batches, max_norm):
    real_targets = sum((int((targets != -100).sum()) for _, targets in micro_batches))
    optimizer.zero_grad()
    for number, (ids, targets) in enumerate(micro_batches, 1):
        if (targets == -100).all():
            continue
        loss = F.cross_entropy(model(ids).flatten(0, 1), targets.flatten(), reduction="sum")
        (loss / real_targets).backward()
        if number == len(micro_batches):
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
