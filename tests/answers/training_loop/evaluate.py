import copy

import torch
import torch.nn.functional as F

from tests.answers import right, wrong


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


@wrong("evaluate", "not_in_eval_mode")
def evaluate_no_eval_mode(model, loader, loss_fn):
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


@wrong("evaluate", "eval_mode_not_restored")
def evaluate_always_ends_in_train(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train()
    return total / count, correct / count


@wrong("evaluate", "training_mode_not_restored")
def evaluate_stays_in_eval(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    return total / count, correct / count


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


@wrong("evaluate", "only_restores_flag")
def evaluate_restores_only_top_flag(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.training = was_training
    return total / count, correct / count


@wrong("evaluate", "loss_mean_of_means")
def evaluate_loss_mean_of_batch_means(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item()
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / len(loader), correct / count


@wrong("evaluate", "accuracy_mean_of_means")
def evaluate_accuracy_mean_of_batch_means(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).float().mean().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / len(loader)


@wrong("evaluate", "divides_by_dataset")
def evaluate_divides_by_dataset(model, loader, loss_fn):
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
    return total / len(loader.dataset), correct / len(loader.dataset)


@wrong("evaluate", "percent")
def evaluate_percent(model, loader, loss_fn):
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
    return total / count, 100 * correct / count


@wrong("evaluate", "returns_tensor")
def evaluate_tensor_accuracy(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "swapped")
def evaluate_swapped_results(model, loader, loss_fn):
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
    return correct / count, total / count


@wrong("evaluate", "changes_model")
def evaluate_clears_gradients(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    model.zero_grad()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "softmax_first")
def evaluate_softmax_before_loss(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x).softmax(dim=1)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "given_loss")
def evaluate_hardcodes_cross_entropy(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += F.cross_entropy(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate")
def evaluate_argmax_over_batch(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=0) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "argmax_without_dim")
def evaluate_argmax_without_dim(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax() == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "all_pairs")
def evaluate_keepdim_broadcast(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1, keepdim=True) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "changes_model")
def evaluate_freezes_parameters(model, loader, loss_fn):
    was_training = model.training
    model.eval().requires_grad_(False)
    total, correct, count = 0.0, 0, 0
    for x, y in loader:
        logits = model(x)
        total += loss_fn(logits, y).item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "grad_mode_left_off")
def evaluate_leaves_grad_disabled(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    torch.set_grad_enabled(False)
    total, correct, count = 0.0, 0, 0
    for x, y in loader:
        logits = model(x)
        total += loss_fn(logits, y).item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "records_graph")
def evaluate_detaches_instead_of_no_grad(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    for x, y in loader:
        logits = model(x).detach()
        total += loss_fn(logits, y).item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "only_sets_flag")
def evaluate_sets_training_attribute(model, loader, loss_fn):
    was_training = model.training
    model.training = False
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "several_batches")
def evaluate_overwrites_correct(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item() * len(y)
            correct = (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / count, correct / count


@wrong("evaluate", "records_graph")
def evaluate_graph_and_always_train(model, loader, loss_fn):
    was_training = model.training
    model.eval()
    total, correct, count = 0.0, 0, 0
    for x, y in loader:
        logits = model(x)
        total += loss_fn(logits, y).item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    model.train()
    return total / count, correct / count


@wrong("evaluate", "not_in_eval_mode")
def evaluate_no_eval_and_batch_means(model, loader, loss_fn):
    was_training = model.training
    total, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            logits = model(x)
            total += loss_fn(logits, y).item()
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    model.train(was_training)
    return total / len(loader), correct / count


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
