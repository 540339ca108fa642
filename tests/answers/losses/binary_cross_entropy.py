import torch

from tests.answers import right, wrong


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
