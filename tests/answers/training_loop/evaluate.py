import copy

import torch

from tests.answers import right, wrong
from tests.answers.variants import edited


@right("evaluate")
def evaluate_with_running_totals(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@right("evaluate")
def evaluate_on_a_copy(model, loader, loss_fn):
    twin = copy.deepcopy(model).eval().requires_grad_(False)
    pairs = [(twin(x), y) for x, y in loader]
    logits, y = (torch.cat(part) for part in zip(*pairs, strict=True))
    return loss_fn(logits, y).item(), (logits.argmax(-1) == y).float().mean().item()


@right("evaluate")
@torch.inference_mode()
def evaluate_in_inference_mode(model, loader, loss_fn):
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        sums = torch.zeros(3, dtype=torch.float64)
        for x, y in loader:
            out = model(x)
            sums += torch.tensor([loss_fn(out, y) * len(y), out.max(1).indices.eq(y).sum(), len(y)])
        return tuple((sums[:2] / sums[2]).tolist())
    finally:
        for module, mode in modes.items():
            module.training = mode


@right("evaluate")
def evaluate_sample_by_sample(model, loader, loss_fn):
    mode, losses, hits = model.training, [], []
    model.train(False)
    for xs, ys in loader:
        for x, y in zip(xs.split(1), ys.split(1), strict=True):
            with torch.set_grad_enabled(False):
                out = model(x)
            losses.append(float(loss_fn(out, y)))
            hits.append(int(out.argmax()) == int(y))
    if mode:
        model.train()
    return sum(losses) / len(losses), sum(hits) / len(hits)


edited("evaluate", "not_in_eval_mode", evaluate_with_running_totals, ("    model.eval()\n", ""))


@wrong("evaluate", "records_graph")
def evaluate_records_graph(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    for x, y in loader:
        logits = model(x)
        total += loss_fn(logits, y).item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    model.train(was_training)
    return total / count, correct / count


edited(
    "evaluate",
    "eval_mode_not_restored",
    evaluate_with_running_totals,
    ("model.train(was_training)", "model.train()"),
)
edited(
    "evaluate",
    "training_mode_not_restored",
    evaluate_with_running_totals,
    ("    model.train(was_training)\n", ""),
)


@wrong("evaluate", "training_mode_not_restored")
def evaluate_reads_mode_after_eval(model, loader, loss_fn):
    model.eval()
    was_training = model.training
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


edited(
    "evaluate",
    "only_restores_flag",
    evaluate_with_running_totals,
    ("model.train(was_training)", "model.training = was_training"),
)
edited(
    "evaluate",
    "loss_mean_of_means",
    evaluate_with_running_totals,
    ("() * len(y)", "()"),
    ("count, correct", "len(loader), correct"),
)
edited(
    "evaluate",
    "accuracy_mean_of_means",
    evaluate_with_running_totals,
    ("(logits.argmax(dim=1) == y).sum", "(logits.argmax(dim=1) == y).float().mean"),
    ("correct / count", "correct / len(loader)"),
)
edited(
    "evaluate",
    "divides_by_dataset",
    evaluate_with_running_totals,
    ("count, correct / count", "len(loader.dataset), correct / len(loader.dataset)"),
)
edited("evaluate", "percent", evaluate_with_running_totals, ("count, correct", "count, 100 * correct"))
edited("evaluate", "returns_tensor", evaluate_with_running_totals, ("().item()", "()"))
edited(
    "evaluate", "swapped", evaluate_with_running_totals, ("total / count, correct", "correct / count, total")
)
edited(
    "evaluate",
    "changes_model",
    evaluate_with_running_totals,
    ("model.eval()", "model.eval()\n    model.zero_grad()"),
)
edited(
    "evaluate",
    "softmax_first",
    evaluate_with_running_totals,
    ("logits = model(x)", "logits = model(x).softmax(dim=1)"),
)
edited(
    "evaluate", "given_loss", evaluate_with_running_totals, ("total += loss_fn", "total += F.cross_entropy")
)
edited("evaluate", None, evaluate_with_running_totals, ("logits.argmax(dim=1)", "logits.argmax(dim=0)"))
edited(
    "evaluate",
    "argmax_without_dim",
    evaluate_with_running_totals,
    ("logits.argmax(dim=1)", "logits.argmax()"),
)
edited(
    "evaluate",
    "all_pairs",
    evaluate_with_running_totals,
    ("logits.argmax(dim=1)", "logits.argmax(dim=1, keepdim=True)"),
)
edited(
    "evaluate",
    "changes_model",
    evaluate_records_graph,
    ("model.eval()", "model.eval().requires_grad_(False)"),
)
edited(
    "evaluate",
    "grad_mode_left_off",
    evaluate_records_graph,
    ("model.eval()", "model.eval()\n    torch.set_grad_enabled(False)"),
)
edited(
    "evaluate", "records_graph", evaluate_records_graph, ("logits = model(x)", "logits = model(x).detach()")
)
edited("evaluate", "only_sets_flag", evaluate_with_running_totals, ("model.eval()", "model.training = False"))
edited(
    "evaluate",
    "several_batches",
    evaluate_with_running_totals,
    ("correct += (logits.argmax(dim=1) == y)", "correct = (logits.argmax(dim=1) == y)"),
)
edited("evaluate", "records_graph", evaluate_records_graph, ("model.train(was_training)", "model.train()"))
edited(
    "evaluate",
    "not_in_eval_mode",
    evaluate_with_running_totals,
    ("    model.eval()\n", ""),
    ("() * len(y)", "()"),
    ("count, correct", "len(loader), correct"),
)


@wrong("evaluate", "sampled")
@torch.no_grad()
def evaluate_knows_only_drop_last(model, loader, loss_fn):
    mode, samples = (
        model.training,
        len(loader) * loader.batch_size if loader.drop_last else len(loader.dataset),
    )
    batches = [(model.eval()(x), y) for x, y in loader]
    model.train(mode)
    loss = sum(loss_fn(out, y).item() * len(y) for out, y in batches)
    return loss / samples, sum((out.argmax(1) == y).sum().item() for out, y in batches) / samples
