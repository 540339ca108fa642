import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("softmax")
def softmax_shifted_by_max(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@right("softmax")
def softmax_through_logsumexp(x, dim=-1):
    return (x - x.logsumexp(dim, keepdim=True)).exp()


@right("softmax")
def softmax_row_by_row(x, dim=-1):
    moved = x.movedim(dim, -1)
    if x.numel() == 0:
        return x.clone()
    rows = [(row - row.max().detach()).exp() for row in moved.reshape(-1, moved.shape[-1])]
    return torch.stack([row / row.sum() for row in rows]).reshape(moved.shape).movedim(-1, dim)


@right("softmax")
def softmax_in_double_by_normalize(x, dim=-1):
    shifted = x.double() - x.double().max(dim, keepdim=True).values
    return F.normalize(shifted.exp(), p=1, dim=dim).to(x.dtype)


@wrong("softmax", "no_shift")
def softmax_without_shift(x, dim=-1):
    return x.exp() / x.exp().sum(dim, keepdim=True)


@wrong("softmax", "global_maximum")
def softmax_global_max(x, dim=-1):
    e = (x - x.max()).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "shifts_by_mean")
def softmax_mean_shift(x, dim=-1):
    e = (x - x.mean(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "never_keepdim")
def softmax_no_keepdim(x, dim=-1):
    e = (x - x.amax(dim)).exp()
    return e / e.sum(dim)


@wrong("softmax", "maximum_without_keepdim")
def softmax_max_without_keepdim(x, dim=-1):
    e = (x - x.amax(dim)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "ignores_dim")
def softmax_ignores_dim(x, dim=-1):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


@wrong("softmax", "maximum_ignores_dim")
def softmax_max_on_last_axis(x, dim=-1):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "changed_input")
def softmax_shifts_argument_in_place(x, dim=-1):
    x -= x.amax(dim, keepdim=True)
    return x.exp() / x.exp().sum(dim, keepdim=True)


@wrong("softmax", "in_place")
def softmax_divides_exp_in_place(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    e /= e.sum(dim, keepdim=True)
    return e


@right("softmax")  # An odd way, but the results agree to within rounding.
def softmax_epsilon_in_denominator(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / (e.sum(dim, keepdim=True) + 1e-8)


@wrong("softmax", "clamps_scores")
def softmax_clamps_scores(x, dim=-1):
    e = x.clamp(-80, 80).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "double_precision")
def softmax_through_float32(x, dim=-1):
    e = (x.float() - x.float().amax(dim, keepdim=True)).exp()
    return (e / e.sum(dim, keepdim=True)).to(x.dtype)


@wrong("softmax", "detached_sum")
def softmax_detached_denominator(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True).detach()


@wrong("softmax", "negative_scores")
def softmax_peak_at_least_zero(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True).clamp(min=0)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "masked")
def softmax_mask_becomes_minus_1e4(x, dim=-1):
    x = x.clamp(min=-1e4)
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@right("softmax")  # An odd way, but the results agree to within rounding.
def softmax_floor_on_shifted_scores(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).clamp(min=-50).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "log_probabilities")
def softmax_forgets_exp(x, dim=-1):
    return x - x.logsumexp(dim, keepdim=True)


@wrong("softmax", "max_returns_pair")
def softmax_max_returns_pair(x, dim=-1):
    e = (x - x.max(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "barred")
def softmax_calls_barred_special(x, dim=-1):
    return torch.special.softmax(x, dim)


CALLS = [
    "F.cross_entropy(logits, targets)",
    "... with ignore_index=0",
    "... with weight=[1, 10, 2]",
    "... with weight=[1, 10, 2], ignore_index=1",
    "... with label_smoothing=0.5",
    "F.mse_loss(logits, one_hot_targets)",
]


@right("mean_divisors")
def divisors_by_total_weight():
    return dict(zip(CALLS, [6, 3, 17, 7, 6, 18], strict=True))


@wrong("mean_divisors", "elementwise_divisor")
def divisors_mse_by_rows():
    return dict(zip(CALLS, [6, 3, 17, 7, 6, 6], strict=True))


@wrong("mean_divisors", "weighted_divisor")
def divisors_sum_of_class_weights():
    return dict(zip(CALLS, [6, 3, 13, 3, 6, 18], strict=True))


@wrong("mean_divisors", "weighted_divisor")
def divisors_count_despite_weights():
    return dict(zip(CALLS, [6, 3, 6, 5, 6, 18], strict=True))


@wrong("mean_divisors", "ignored_divisor")
def divisors_always_batch_size():
    return dict(zip(CALLS, [6, 6, 6, 6, 6, 6], strict=True))


@right("loss_and_confidence")
def repair_passes_logits(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().softmax(-1).amax(-1)


@right("loss_and_confidence")
def repair_with_nll_loss(model, x, targets):
    log_p = model(x).log_softmax(-1)
    with torch.no_grad():
        confidence = log_p.max(-1).values.exp()
    return F.nll_loss(log_p, targets), confidence


@wrong("loss_and_confidence", "log_of_softmax")
def repair_log_of_softmax(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss(p.log(), targets), p.detach().amax(-1)


@wrong("loss_and_confidence", "sure_and_wrong")
def repair_epsilon_before_log(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss((p + 1e-9).log(), targets), p.detach().amax(-1)


@wrong("loss_and_confidence", "logit_as_confidence")
def repair_confidence_is_logit(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().amax(-1)


@wrong("loss_and_confidence", "confidence_attached")
def repair_confidence_not_detached(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.softmax(-1).amax(-1)


@wrong("loss_and_confidence", "runs_model_twice")
def repair_runs_model_twice(model, x, targets):
    return F.cross_entropy(model(x), targets), model(x).softmax(-1).detach().amax(-1)


@wrong("loss_and_confidence", "nll_of_probabilities")
def repair_nll_of_probabilities(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss(p, targets), p.detach().amax(-1)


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


@right("binary_cross_entropy")
def bce_logaddexp(logits, targets, pos_weight=1.0):
    zero = torch.zeros_like(logits)
    yes, no = torch.logaddexp(zero, -logits), torch.logaddexp(zero, logits)
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@right("binary_cross_entropy")
def bce_two_class_log_softmax(logits, targets, pos_weight=1.0):
    no, yes = (-torch.stack([torch.zeros_like(logits), logits]).log_softmax(0)).unbind()
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@right("binary_cross_entropy")
def bce_symmetric_abs(logits, targets, pos_weight=1.0):
    tail = (-logits.abs()).exp().log1p()
    yes, no = (logits.abs() - logits) / 2 + tail, (logits.abs() + logits) / 2 + tail
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "log_of_sigmoid")
def bce_log_of_sigmoid(logits, targets, pos_weight=1.0):
    yes, no = -logits.sigmoid().log(), -(1 - logits.sigmoid()).log()
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "kink_at_zero")
def bce_clamp_and_abs_kink(logits, targets, pos_weight=1.0):
    tail = (-logits.abs()).exp().log1p()
    yes, no = (-logits).clamp(min=0) + tail, logits.clamp(min=0) + tail
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "saturated_gradient")
def bce_where_with_overflowing_branch(logits, targets, pos_weight=1.0):
    no = torch.where(logits > 0, logits + (-logits).exp().log1p(), logits.exp().log1p())
    yes = no - logits
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "weights_everything")
def bce_weights_both_terms(logits, targets, pos_weight=1.0):
    zero = torch.zeros_like(logits)
    yes, no = torch.logaddexp(zero, -logits), torch.logaddexp(zero, logits)
    return pos_weight * (targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "weighted_positives")
def bce_divides_by_total_weight(logits, targets, pos_weight=1.0):
    zero = torch.zeros_like(logits)
    yes, no = torch.logaddexp(zero, -logits), torch.logaddexp(zero, logits)
    total = (pos_weight * targets + 1 - targets).sum()
    return (pos_weight * targets * yes + (1 - targets) * no).sum() / total


@wrong("binary_cross_entropy", "soft_targets")
def bce_hard_targets_only(logits, targets, pos_weight=1.0):
    zero = torch.zeros_like(logits)
    yes, no = torch.logaddexp(zero, -logits), torch.logaddexp(zero, logits)
    return torch.where(targets > 0.5, pos_weight * yes, no).mean()


@wrong("binary_cross_entropy", "saturated")
def bce_clamps_probabilities(logits, targets, pos_weight=1.0):
    p = logits.sigmoid().clamp(1e-7, 1 - 1e-7)
    yes, no = -p.log(), -(1 - p).log()
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("binary_cross_entropy", "exp_overflows")
def bce_log1p_exp_overflows(logits, targets, pos_weight=1.0):
    yes, no = (-logits).exp().log1p(), logits.exp().log1p()
    return (pos_weight * targets * yes + (1 - targets) * no).mean()


@wrong("loss_and_confidence", "lone_sample")
def squeezes_the_confidence(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().softmax(-1).topk(1).values.squeeze()


@wrong("loss_and_confidence", "extreme_logits")
def log_of_softmax_in_float64(model, x, targets):
    probabilities = model(x).double().softmax(-1)
    return F.nll_loss(probabilities.log(), targets).float(), probabilities.detach().amax(-1).float()


@wrong("loss_and_confidence", "extreme_logits")
def shifts_only_downwards(model, x, targets):
    logits = model(x)
    weights = (logits.detach() - logits.detach().amax(-1, keepdim=True).relu()).exp()
    return F.cross_entropy(logits, targets), weights.amax(-1) / weights.sum(-1)


@wrong("binary_cross_entropy", "saturated_weighted")
def weight_lost_in_the_tail(logits, targets, pos_weight=1.0):
    zero = torch.zeros_like(logits)
    positive = torch.logaddexp(zero, -logits)
    positive = torch.where(logits < -1000, positive, pos_weight * positive)
    return (targets * positive + (1 - targets) * torch.logaddexp(zero, logits)).mean()


@wrong("binary_cross_entropy", "middling_logits")
def straight_from_eight(logits, targets, pos_weight=1.0):
    def cost(z):
        return torch.where(z > 8, z, z.clamp(max=8).exp().log1p())

    return (pos_weight * targets * cost(-logits) + (1 - targets) * cost(logits)).mean()
