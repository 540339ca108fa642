import torch

from tests.answers import right, wrong
from tests.answers.variants import PASSES, edited


@right("decayed_means")
def repaired_line_by_line(values, lengths, decay):
    steps = values.shape[1]
    lengths = lengths.clamp(max=steps)
    factors = torch.tensor([decay**j for j in range(steps)], dtype=values.dtype)
    factors = factors.to(values.device)
    weights = factors * (torch.arange(steps, device=values.device) < lengths[:, None])
    means = values.new_zeros(len(values))
    filled = lengths > 0
    means[filled] = (values * weights).sum(dim=1)[filled] / weights.sum(dim=1)[filled]
    return means


THROUGH_NUMPY = "torch.from_numpy(np.minimum(lengths.cpu().numpy(), steps))"
for mistake, old, new in [
    (PASSES, "lengths.clamp(max=steps)", f"{THROUGH_NUMPY}.to(values.device)"),
    ("cpu_only", "lengths.clamp(max=steps)", THROUGH_NUMPY),
    ("cpu_only", "factors = factors.to", "factors.to"),
    ("cpu_only", ", device=values.device", ""),
    ("cpu_only", "values.new_zeros(len(values))", "torch.zeros(len(values), dtype=values.dtype)"),
    (PASSES, "steps = values.shape[1]", "steps, _ = values.shape[1], f'{values}'"),
    ("empty_row", "lengths > 0", "lengths >= 0"),
]:
    edited("decayed_means", mistake, repaired_line_by_line, (old, new))


@wrong("decayed_means", "computes_on_cpu")
def there_and_back(values, lengths, decay):
    return repaired_line_by_line(values.cpu(), lengths.cpu(), decay).to(values.device)
