import torch

from tests.answers import right, wrong
from tests.answers.variants import edited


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


edited("train_one_epoch", "not_in_train_mode", epoch_with_running_total, ("    model.train()\n", ""))
edited("train_one_epoch", "no_zero_grad", epoch_with_running_total, ("        optimizer.zero_grad()\n", ""))
edited(
    "train_one_epoch",
    "zero_grad_last",
    epoch_with_running_total,
    ("        optimizer.zero_grad()\n", ""),
    ("optimizer.step()", "optimizer.step()\n        optimizer.zero_grad()"),
)
edited(
    "train_one_epoch",
    "zero_grad_once",
    epoch_with_running_total,
    ("model.train()", "model.train()\n    optimizer.zero_grad()"),
    ("        optimizer.zero_grad()\n", ""),
)
edited(
    "train_one_epoch",
    "erases_gradients",
    epoch_with_running_total,
    ("        optimizer.zero_grad()\n", ""),
    ("loss.backward()", "loss.backward()\n        optimizer.zero_grad()"),
)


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


edited(
    "train_one_epoch",
    "mean_of_means",
    epoch_with_running_total,
    ("total += loss.item() * len(x)", "total += loss.item()"),
    ("count += len(x)", "count += 1"),
)
edited(
    "train_one_epoch",
    "divides_by_dataset",
    epoch_with_running_total,
    ("return total / count", "return total / len(loader.dataset)"),
)
edited(
    "train_one_epoch",
    "mean_of_means",
    epoch_with_running_total,
    ("* len(x)", "* loader.batch_size"),
    ("count += len(x)", "count += loader.batch_size"),
)
edited(
    "train_one_epoch",
    "returns_tensor",
    epoch_with_running_total,
    ("total += loss.item() * len(x)", "total += loss * len(x)"),
)
edited(
    "train_one_epoch", "loss_after_step", epoch_with_running_total, ("loss.item", "loss_fn(model(x), y).item")
)
edited(
    "train_one_epoch", "other_loss", epoch_with_running_total, ("loss = loss_fn", "loss = F.cross_entropy")
)
edited(
    "train_one_epoch",
    "unweighted_sum",
    epoch_with_running_total,
    ("total += loss.item() * len(x)", "total += loss.item()"),
)
edited("train_one_epoch", "other_loss", epoch_with_running_total, ("count += len(x)", "count += y.numel()"))
edited(
    "train_one_epoch",
    "skips_batches",
    epoch_with_running_total,
    ("    return total / count", "        return total / count"),
)
edited(
    "train_one_epoch",
    "wrong_step_count",
    epoch_with_running_total,
    ("        optimizer.step()\n", ""),
    ("count += len(x)", "count += len(x)\n    optimizer.step()"),
)
edited("train_one_epoch", "no_step", epoch_with_running_total, ("optimizer.step()", "optimizer.step"))
edited(
    "train_one_epoch",
    "backward_on_total",
    epoch_with_running_total,
    ("loss.backward()", "(loss * len(x)).backward()"),
)
edited(
    "train_one_epoch",
    "mean_of_means",
    epoch_with_running_total,
    ("    model.train()\n", ""),
    ("total += loss.item() * len(x)", "total += loss.item()"),
    ("count += len(x)", "count += 1"),
)
edited(
    "train_one_epoch",
    "zero_grad_last",
    epoch_with_running_total,
    ("        optimizer.zero_grad()\n", ""),
    ("optimizer.step()", "optimizer.step()\n        optimizer.zero_grad()"),
    ("return total / count", "return total / len(loader.dataset)"),
)
edited(
    "train_one_epoch", "only_sets_flag", epoch_with_running_total, ("model.train()", "model.training = True")
)
edited("train_one_epoch", "divides_by_batches", epoch_with_running_total, ("count += len(x)", "count += 1"))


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
