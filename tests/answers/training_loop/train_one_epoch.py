import torch
import torch.nn.functional as F

from tests.answers import right, wrong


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
