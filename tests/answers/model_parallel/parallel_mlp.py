import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.model_parallel.group_sums import entering, leaving, summing


def mlp_with_hooks(slip=None):
    def mlp(x, up_weight, up_bias, down_weight, down_bias, group):
        group = None if slip == "wrong_output" else group
        if slip == "sums_residual":
            x.register_hook(summing(group))
        elif slip != "partial_input_gradient":
            x = entering(x, None if slip == "wrong_gradient" else group)
        part = F.gelu(x @ up_weight.T + up_bias) @ down_weight.T
        if slip == "sums_output_gradient":
            part = entering(part, group)
        if slip == "divides_gradient":
            return leaving(part + down_bias / group.size(), group)
        return leaving(part, group) + down_bias

    mlp.__name__ = slip or "mlp_with_hooks"
    return mlp


right("parallel_mlp")(mlp_with_hooks())
for mistake in (
    "wrong_output",
    "sums_residual",
    "partial_input_gradient",
    "sums_output_gradient",
    "wrong_gradient",
    "divides_gradient",
):
    wrong("parallel_mlp", mistake)(mlp_with_hooks(mistake))
