import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from tests.answers import right, wrong


@right("loop_outcomes")
def outcomes_by_reasoning():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "zero_after_forward")
def thinks_zero_erases_the_graph():
    return {
        "forward zero backward clip step": "frozen",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "step_early")
def thinks_early_step_only_lags():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "different",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "backward_twice")
def thinks_second_backward_is_clipped_away():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "same",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "clip_late")
def thinks_late_clip_is_harmless():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "same",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "never_zero")
def thinks_step_clears_gradients():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "same",
    }


@right("train_one_epoch")
def epoch_with_running_total(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@right("train_one_epoch")
def epoch_with_closure(model, loader, loss_fn, optimizer):
    model.train(True)
    records = []
    for x, y in loader:

        def closure(x=x, y=y):
            model.zero_grad(set_to_none=False)
            loss = loss_fn(model(x), y)
            loss.backward()
            return loss

        records.append((optimizer.step(closure).item(), y.shape[0]))
    return sum(v * n for v, n in records) / sum(n for _, n in records)


@right("train_one_epoch")
def epoch_with_autograd_grad(model, loader, loss_fn, optimizer):
    parameters = [p for p in model.train().parameters() if p.requires_grad]
    values = []
    for x, y in loader:
        loss = loss_fn(model(x), y)
        for p, g in zip(parameters, torch.autograd.grad(loss, parameters, allow_unused=True), strict=True):
            p.grad = g
        optimizer.step()
        values.append(loss.detach().expand(len(y)))
    return torch.cat(values).mean().item()


@right("train_one_epoch")
def epoch_clearing_first_and_last(model, loader, loss_fn, optimizer):
    model.zero_grad()
    was_training = model.training
    model.train()
    mean, seen = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        seen += len(y)
        mean += (loss.item() - mean) * len(y) / seen
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.train(was_training)
    return mean


@wrong("train_one_epoch", "not_in_train_mode")
def epoch_no_train_mode(model, loader, loss_fn, optimizer):
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "no_zero_grad")
def epoch_no_zero(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "zero_grad_last")
def epoch_zero_last_only(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "zero_grad_once")
def epoch_zero_once_before_loop(model, loader, loss_fn, optimizer):
    model.train()
    optimizer.zero_grad()
    total, count = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "erases_gradients")
def epoch_zero_before_step(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.zero_grad()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "step_before_backward")
def epoch_step_before_backward(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        optimizer.step()
        loss.backward()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "mean_of_means")
def epoch_mean_of_batch_means(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item()
        count += 1
    return total / count


@wrong("train_one_epoch", "divides_by_dataset")
def epoch_divides_by_dataset(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / len(loader.dataset)


@wrong("train_one_epoch", "mean_of_means")
def epoch_weights_by_nominal_batch_size(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * loader.batch_size
        count += loader.batch_size
    return total / count


@wrong("train_one_epoch", "returns_tensor")
def epoch_returns_tensor(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "loss_after_step")
def epoch_loss_recomputed_after_step(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss_fn(model(x), y).item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "other_loss")
def epoch_hardcodes_cross_entropy(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "unweighted_sum")
def epoch_unweighted_sum_over_samples(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item()
        count += len(x)
    return total / count


@wrong("train_one_epoch", "other_loss")
def epoch_counts_target_elements(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += y.numel()
    return total / count


@wrong("train_one_epoch", "skips_batches")
def epoch_returns_inside_loop(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
        return total / count


@wrong("train_one_epoch", "wrong_step_count")
def epoch_steps_once_per_epoch(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        total += loss.item() * len(x)
        count += len(x)
    optimizer.step()
    return total / count


@wrong("train_one_epoch", "no_step")
def epoch_step_without_parentheses(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "backward_on_total")
def epoch_backpropagates_summed_loss(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        (loss * len(x)).backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "mean_of_means")
def epoch_no_train_mode_and_batch_means(model, loader, loss_fn, optimizer):
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item()
        count += 1
    return total / count


@wrong("train_one_epoch", "zero_grad_last")
def epoch_zero_last_and_divides_by_dataset(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.item() * len(x)
        count += len(x)
    return total / len(loader.dataset)


@wrong("train_one_epoch", "only_sets_flag")
def epoch_sets_training_attribute(model, loader, loss_fn, optimizer):
    model.training = True
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += len(x)
    return total / count


@wrong("train_one_epoch", "divides_by_batches")
def epoch_weighted_sum_over_batch_count(model, loader, loss_fn, optimizer):
    model.train()
    total, count = 0.0, 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
        count += 1
    return total / count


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


@right("fit")
def fit_three_lines_moved(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@right("fit")
def fit_with_manual_clipping(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    def one_epoch():
        for x, y in loader:
            model.train().zero_grad()
            F.cross_entropy(model(x), y).backward()
            grads = [p.grad for p in model.parameters()]
            norm = torch.cat([g.flatten() for g in grads]).norm()
            for g in grads:
                g.mul_(min(1.0, max_norm / norm.item()))
            optimizer.step()
        with torch.inference_mode():
            loss = F.cross_entropy(model.eval()(validation[0]), validation[1]).item()
        scheduler.step()
        model.train()
        return loss

    return [one_epoch() for _ in range(epochs)]


@wrong("fit", "not_clipped")
def fit_clip_after_step(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "not_clipped")
def fit_clip_still_early(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            loss.backward()
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "scheduler_step_count")
def fit_scheduler_per_batch(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
            scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "scheduler_too_early")
def fit_scheduler_first(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        scheduler.step()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "scheduler_step_count")
def fit_scheduler_after_all_epochs(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    scheduler.step()
    return history


@wrong("fit", "stays_in_eval_mode")
def fit_train_mode_once(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    model.train()
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "validates_in_training")
def fit_eval_deleted(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@wrong("fit", "stays_in_eval_mode")
def fit_train_mode_only_after_validation(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
        model.train()
    return history


@wrong("fit", "not_clipped")
def fit_clips_by_value(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for _ in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_value_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


@right("train_spiral")
def spiral_wider_and_longer(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@right("train_spiral")
def spiral_full_batch_tanh(points, labels):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 5))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=800)
    for _ in range(800):
        F.cross_entropy(model(points), labels).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return model.eval()


@wrong("train_spiral", "not_shuffled")
def spiral_unshuffled(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "linear_model")
def spiral_no_activations(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.Linear(64, 64), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "no_zero_grad")
def spiral_no_zero(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "too_few_outputs")
def spiral_three_outputs(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "too_few_steps")
def spiral_too_few_epochs(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "no_step")
def spiral_no_step(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(100):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
    return model


@wrong("train_spiral", "underfits")
def spiral_lesson_recipe_unchanged(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(40):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


@wrong("train_spiral", "wrong_type")
def spiral_returns_model_and_optimizer(points, labels):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(points, labels), batch_size=50, shuffle=True)
    for _ in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model, optimizer


@right("train_one_epoch")
def epoch_calls_forward(model, loader, loss_fn, optimizer):
    losses = []
    for x, y in loader:
        model.train().zero_grad()
        loss = loss_fn(model.forward(x), y)
        loss.backward()
        optimizer.step()
        losses += [loss.item()] * len(x)
    return sum(losses) / len(losses)


@wrong("train_one_epoch", "token_inputs")
def epoch_casts_inputs(model, loader, loss_fn, optimizer):
    return epoch_calls_forward(model, [(x.float(), y) for x, y in loader], loss_fn, optimizer)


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


@right("fit")
def fit_schedules_between_epochs(model, loader, validation, optimizer, scheduler, epochs, max_norm):
    history = []
    for epoch in range(epochs):
        if epoch:
            scheduler.step()
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        with torch.no_grad():
            history.append(F.cross_entropy(model.eval()(validation[0]), validation[1]).item())
    return history


@wrong("train_spiral", "linear_model")
def spiral_one_point_at_a_time(points, labels):
    model = nn.Linear(2, 5)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i in torch.randperm(len(points))[:150]:
        model.zero_grad(set_to_none=False)
        F.cross_entropy(model(points[i]), labels[i]).backward()
        optimizer.step()
    return model


@wrong("train_spiral", "last_arm_missing")
def spiral_holds_out_the_end(points, labels):
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(400):
        optimizer.zero_grad()
        F.cross_entropy(model(points[:800]), labels[:800]).backward()
        optimizer.step()
    return model
