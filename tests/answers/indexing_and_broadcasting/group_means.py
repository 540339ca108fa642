import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("group_means")
def means_by_matrix_product(values, groups, count):
    members = F.one_hot(groups, count).T.to(values.dtype)
    return (members @ values / members.sum(1, keepdim=True)).nan_to_num()


def totals(values, groups, count):
    return values.new_zeros(count, values.shape[1]).index_add(0, groups, values)


def sizes(groups, count):
    return torch.bincount(groups, minlength=count)[:, None]


@right("group_means")
def means_first(values, groups, count):
    return totals(values, groups, count) / sizes(groups, count).clamp(min=1)


@right("group_means")
def means_matmul(values, groups, count):
    member = (torch.arange(count)[:, None] == groups).to(values.dtype)
    return (member @ values / member.sum(1, keepdim=True)).nan_to_num()


@right("group_means")
def means_scatter_reduce(values, groups, count):
    blank, index = values.new_zeros(count, values.shape[1]), groups[:, None].expand_as(values)
    return blank.scatter_reduce(0, index, values, "mean", include_self=False)


@wrong("group_means", "empty_is_nan")
def means_nan(values, groups, count):
    """0/0 for an empty group."""
    return totals(values, groups, count) / sizes(groups, count)


@wrong("group_means", "repeats_overwrite")
def means_plus_equals(values, groups, count):
    """+= does not add up repeats."""
    total = values.new_zeros(count, values.shape[1])
    total[groups] += values
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "not_divided")
def means_counts_plus_equals(values, groups, count):
    """+= does not count repeats."""
    n = values.new_zeros(count, 1)
    n[groups] += 1
    return totals(values, groups, count) / n.clamp(min=1)


@wrong("group_means", "counts_meet_columns")
def means_no_column(values, groups, count):
    """The counts are a vector."""
    return totals(values, groups, count) / sizes(groups, count)[:, 0].clamp(min=1)


@wrong("group_means", "last_groups_empty")
def means_no_minlength(values, groups, count):
    """No minlength."""
    return totals(values, groups, count) / groups.bincount().clamp(min=1)[:, None]


@wrong("group_means", "all_zeros")
def means_discarded(values, groups, count):
    """Drops the result of index_add (no underscore)."""
    total = values.new_zeros(count, values.shape[1])
    total.index_add(0, groups, values)
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "first_column_only")
def means_scatter_narrow(values, groups, count):
    """Expects scatter_add's index to broadcast."""
    total = values.new_zeros(count, values.shape[1]).scatter_add(0, groups[:, None], values)
    return total / sizes(groups, count).clamp(min=1)


@wrong("group_means", "full_precision")
def means_float32_inside(values, groups, count):
    """Computes in float32 and converts back."""
    return means_first(values.float(), groups, count).to(values.dtype)


@wrong("group_means", "full_precision")
def means_epsilon(values, groups, count):
    """Adds an epsilon to the counts."""
    return totals(values, groups, count) / (sizes(groups, count) + 1e-6)


@wrong("group_means", "loops")
def means_loop(values, groups, count):
    """Loops over the groups."""
    return torch.stack([values[groups == g].mean(0).nan_to_num() for g in range(count)])


@wrong("group_means", "sizes_of_one")
def squeezes_the_means(values, groups, count):
    members = F.one_hot(groups, count).T.to(values.dtype)
    return (members[:, None] @ values).squeeze() / members.sum(1, keepdim=True).clamp(min=1)
