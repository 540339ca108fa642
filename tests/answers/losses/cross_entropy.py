import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("cross_entropy")
def ce_filters_rows(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@right("cross_entropy")
def ce_python_loop(logits, targets, ignore_index=-100, label_smoothing=0.0):
    losses = [
        row.logsumexp(0) - (1 - label_smoothing) * row[target] - label_smoothing * row.mean()
        for row, target in zip(logits, targets.tolist(), strict=True)
        if target != ignore_index
    ]
    return sum(losses) / len(losses)


@right("cross_entropy")
def ce_soft_targets(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    hot = F.one_hot(targets[keep], logits.shape[1]).to(logits.dtype)
    soft = (1 - label_smoothing) * hot + label_smoothing / logits.shape[1]
    return -(soft * log_p).sum(1).mean()


@right("cross_entropy")
def ce_gather_and_mask(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p.gather(1, (targets * keep)[:, None])[:, 0]
    each = -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1))
    return (each * keep).sum() / keep.sum()


@wrong("cross_entropy", "counts_ignored")
def ce_divides_by_batch(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p.gather(1, (targets * keep)[:, None])[:, 0]
    each = -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1))
    return (each * keep).mean()


@wrong("cross_entropy", "smooths_other_classes")
def ce_smooths_other_classes_only(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    others = (log_p.sum(1) - picked) / (logits.shape[1] - 1)
    return -((1 - label_smoothing) * picked + label_smoothing * others).mean()


@wrong("cross_entropy", "smooths_ignored_rows")
def ce_smooths_ignored_rows(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p.gather(1, (targets * keep)[:, None])[:, 0]
    return -(1 - label_smoothing) * picked[keep].mean() - label_smoothing * log_p.mean()


@wrong("cross_entropy", "ignored_class")
def ce_ignores_only_negatives(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets >= 0
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "ignored_class")
def ce_hard_coded_ignore_index(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != -100
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "unlikely_target")
def ce_log_of_softmax(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].softmax(1).log()
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "unlikely_target")
def ce_epsilon_before_log(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = (logits[keep].softmax(1) + 1e-12).log()
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "ignored_targets")
def ce_indexes_before_masking(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p[torch.arange(len(targets)), targets]
    each = -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1))
    return each[keep].mean()


@wrong("cross_entropy", "changed_input")
def ce_overwrites_targets(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    targets[~keep] = 0
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "smoothing_sums")
def ce_smoothing_sums_classes(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.sum(1)).mean()


@wrong("cross_entropy", "target_keeps_all")
def ce_target_share_not_reduced(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -(picked + label_smoothing * log_p.mean(1)).mean()


@right("cross_entropy")  # An odd way, but the results agree to within rounding.
def ce_float32_soft_targets(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    hot = F.one_hot(targets[keep], logits.shape[1])
    soft = (1 - label_smoothing) * hot + label_smoothing / logits.shape[1]
    return -(soft * log_p).sum(1).mean()


@wrong("cross_entropy", "one_hot_too_narrow")
def ce_one_hot_infers_classes(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    hot = F.one_hot(targets[keep]).to(logits.dtype)
    soft = (1 - label_smoothing) * hot + label_smoothing / logits.shape[1]
    return -(soft * log_p).sum(1).mean()


@wrong("cross_entropy", "ignored_become_class_0")
def ce_clamps_before_masking(logits, targets, ignore_index=-100, label_smoothing=0.0):
    targets = targets.clamp(0, logits.shape[1] - 1)
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "ignored_outsider")
def ce_clamps_only_below(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p.gather(1, targets.clamp(min=0)[:, None])[:, 0]
    each = -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1))
    return each[keep].mean()


@wrong("cross_entropy", "all_pairs")
def ce_picks_whole_columns(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[:, targets[keep]]
    return -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()


@wrong("cross_entropy", "sums")
def ce_gather_keeps_axis(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p.gather(1, targets[keep][:, None])
    each = -(1 - label_smoothing) * picked - label_smoothing * log_p.mean(1)
    return each.sum() / keep.sum()


@wrong("cross_entropy", "target_loses_share")
def ce_scatter_overwrites_target_share(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    soft = torch.full_like(log_p, label_smoothing / logits.shape[1])
    soft.scatter_(1, targets[keep][:, None], 1 - label_smoothing)
    return -(soft * log_p).sum(1).mean()


@wrong("cross_entropy", "zero_loss_row")
def ce_divides_by_nonzero_losses(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits.log_softmax(1)
    picked = log_p.gather(1, (targets * keep)[:, None])[:, 0]
    each = -((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1))
    each = each * keep
    return each.sum() / (each != 0).sum()


@wrong("cross_entropy", "missing_minus")
def ce_forgets_minus(logits, targets, ignore_index=-100, label_smoothing=0.0):
    keep = targets != ignore_index
    log_p = logits[keep].log_softmax(1)
    picked = log_p[torch.arange(len(log_p)), targets[keep]]
    return ((1 - label_smoothing) * picked + label_smoothing * log_p.mean(1)).mean()
