import contextlib

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from helpers.gpt import next_token_loss
from helpers.reference import saving_memory as reference
from tests.answers import right, wrong
from tests.variants import variant

REMEDIES = reference.memory_remedies()


@right("memory_remedies")
def in_capitals():
    return {key: effect.upper() for key, effect in REMEDIES.items()}


@right("accumulated_step")
def divides_the_gradients(model, optimizer, loss_fn, micro_batches, **options):
    model.zero_grad()
    sums, samples = [], 0
    for x, y in micro_batches:
        loss = loss_fn(model(x), y) * y.shape[0]
        loss.backward(**options)
        sums.append(loss)
        samples += y.shape[0]
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad /= samples
    optimizer.step()
    return torch.stack(sums).sum().item() / samples


@wrong("accumulated_step", "retains_graph")
def retains(*arguments):
    return divides_the_gradients(*arguments, retain_graph=True)


@wrong("accumulated_step", "joins_batches")
def joins(model, optimizer, loss_fn, micro_batches):
    return divides_the_gradients(model, optimizer, loss_fn, [tuple(map(torch.cat, zip(*micro_batches)))])


@wrong("accumulated_step", "joins_batches")
def joins_and_splits_again(model, optimizer, loss_fn, micro_batches):
    x, y = map(torch.cat, zip(*micro_batches))
    return divides_the_gradients(model, optimizer, loss_fn, list(zip(x.split(2), y.split(2))))


@wrong("accumulated_step", "forwards_first")
def one_backward(model, optimizer, loss_fn, micro_batches):
    optimizer.zero_grad()
    loss = sum(loss_fn(model(x), y) * len(x) for x, y in micro_batches) / sum(
        len(x) for x, _ in micro_batches
    )
    loss.backward()
    optimizer.step()
    return loss.item()


@wrong("accumulated_step", "several_steps")
def steps_each_time(model, optimizer, loss_fn, micro_batches):
    return [divides_the_gradients(model, optimizer, loss_fn, [pair]) for pair in micro_batches][-1]


def weighted_step(model, optimizer, loss_fn, micro_batches, weight):
    total = 0.0
    for x, y in micro_batches:
        loss = loss_fn(model(x), y) * weight(x)
        loss.backward()
        total += loss.item()
    optimizer.step()
    optimizer.zero_grad()
    return total


@wrong("accumulated_step", "old_gradients")
def clears_afterwards(model, optimizer, loss_fn, micro_batches):
    samples = sum(len(x) for x, _ in micro_batches)
    return weighted_step(model, optimizer, loss_fn, micro_batches, lambda x: len(x) / samples)


@wrong("accumulated_step", "equal_weights")
def usual_recipe(model, optimizer, loss_fn, micro_batches):
    optimizer.zero_grad()
    return weighted_step(model, optimizer, loss_fn, micro_batches, lambda x: 1 / len(micro_batches))


@right("padded_step")
def skips_empty_ones(model, optimizer, micro_batches, max_norm, clip_each=False):
    counts = [targets.ne(-100).sum() for _, targets in micro_batches]
    model.zero_grad()
    for (ids, targets), count in zip(micro_batches, counts):
        if count:
            (F.cross_entropy(model(ids).mT, targets) * count / sum(counts)).backward()
        if clip_each:
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


@wrong("padded_step", "clipping")
def clips_each(*arguments):
    skips_empty_ones(*arguments, clip_each=True)


@wrong("padded_step", "holds_several")
def sums_the_losses(model, optimizer, micro_batches, max_norm):
    optimizer.zero_grad()
    total = sum(F.cross_entropy(model(ids).mT, y, reduction="sum") for ids, y in micro_batches)
    (total / sum(y.ne(-100).sum() for _, y in micro_batches)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


def recomputing(*, rewinds=True, restores=True, early=False, keeps=False, returns="all"):
    class Answer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, module, x, *parameters):
            ctx.module, ctx.state = module, torch.get_rng_state()
            ctx.x, ctx.parameters = x.detach().requires_grad_(x.requires_grad), parameters
            with torch.set_grad_enabled(early):
                out = module(ctx.x)
            ctx.out = out if early else None
            return out.detach()

        @staticmethod
        def backward(ctx, grad_out):
            now = torch.get_rng_state()
            if rewinds:
                torch.set_rng_state(ctx.state)
            with torch.enable_grad():
                out = ctx.out if early else ctx.module(ctx.x)
            if restores:
                torch.set_rng_state(now)
            if keeps:
                ctx.out = out
            inputs = [ctx.x, *ctx.parameters]
            if returns == "written":
                out.backward(grad_out)
                return None, ctx.x.grad, *[None] * len(ctx.parameters)
            wanted = [t for t in inputs[: 1 if returns == "input" else None] if t.requires_grad]
            found = dict(zip(wanted, torch.autograd.grad(out, wanted, grad_out, retain_graph=keeps)))
            return None, *map(found.get, inputs)

    return Answer


right("Recompute")(recomputing())
wrong("Recompute", "keeps_activations")(recomputing(early=True))
wrong("Recompute", "keeps_recomputed")(recomputing(keeps=True))
wrong("Recompute", "dropout")(recomputing(rewinds=False))
wrong("Recompute", "moves_generator")(recomputing(restores=False))
wrong("Recompute", "writes_grad")(recomputing(returns="written"))
wrong("Recompute", "no_parameter_gradients")(recomputing(returns="input"))
variant(
    "Recompute",
    "barred",
    recomputing(),
    forward=lambda ctx, module, x, *parameters: checkpoint(module, x, use_reentrant=False),
)


def run_in_parts(model, windows, size, segments=0):
    for part in windows.split(size):
        x = model.tokens(part[:, :-1]) + model.positions.weight[: part.shape[1] - 1]
        x = checkpoint_sequential(model.blocks, segments or 1, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).mT, part[:, 1:])
        (loss * len(part) / len(windows)).backward()


def room(model, windows, budget):
    vocab, width = model.tokens.weight.shape
    per_token = 4 * (16 * width * len(model.blocks) + 3 * vocab)
    return (budget - 4 * sum(p.numel() for p in model.parameters())) // (per_token * windows.shape[1])


@right("backward_within")
def all_or_one(model, windows, budget):
    fit = room(model, windows, budget)
    run_in_parts(model, windows, len(windows) if fit >= len(windows) else 1, 0 if fit else len(model.blocks))


KEYS = [
    "many tokens: plain SGD",
    "many tokens: train only the head",
    "many tokens: a checkpoint round each half of the blocks",
    "few tokens: plain SGD",
    "few tokens: four micro-batches",
    "many words: a checkpoint round each block",
    "many words: four micro-batches",
]


def table(s):
    return {k: {"f": "falls", "s": "stays"}[c] for k, c in zip(KEYS, s)}


@right("memory_remedies")
def on_paper():
    return table("sfffssf")


@right("memory_remedies")
def reverse_order():
    return dict(reversed(table("sfffssf").items()))


@wrong("memory_remedies", "frozen_body")
def freezing_only_state():
    """Thinks that freezing shrinks only state."""
    return table("ssffssf")


@wrong("memory_remedies", "checkpoint_on_logits")
def forgets_logits():
    """Thinks checkpoints shrink logits."""
    return table("sfffsff")


@wrong("memory_remedies", "two_segments")
def halves_useless():
    """Thinks two segments save nothing."""
    return table("sfsfssf")


def register(exercise, make, **mistakes):
    for bug, mistake in mistakes.items():
        answer = make(bug)
        answer.__name__ = f"{make.__name__}_{bug}"
        (wrong(exercise, mistake) if mistake else right(exercise))(answer)


def acc(bug):
    def step(model, optimizer, loss_fn, micro_batches):
        if bug != "no_zero":
            optimizer.zero_grad()
        n, total, kept = sum(len(x) for x, _ in micro_batches), 0.0, []
        for x, y in micro_batches:
            if bug == "zero_inside":
                optimizer.zero_grad()
            raw = loss_fn(model(x), y)
            loss = raw / len(micro_batches) if bug == "by_count" else raw * len(x) / n
            if bug == "once":
                kept.append(loss)
            else:
                loss.backward(retain_graph=bug == "retain")
            total += (
                raw.item() / len(micro_batches)
                if bug == "report"
                else (loss.detach() if bug == "tensor" else loss.item())
            )
            if bug == "step_inside":
                optimizer.step()
        if kept:
            sum(kept).backward()
        if bug != "step_inside":
            optimizer.step()
        if bug == "clears":
            micro_batches.clear()
        return total

    return step


register(
    "accumulated_step",
    acc,
    first=None,
    no_zero="old_gradients",
    zero_inside="clears_each_time",
    by_count="equal_weights",
    once="forwards_first",
    retain="retains_graph",
    tensor="returns_tensor",
    report="mean_of_means",
    step_inside="several_steps",
    clears="changed_input",
)


@right("accumulated_step")
def acc_divide_after(model, optimizer, loss_fn, micro_batches):
    model.zero_grad()
    n = total = 0
    for x, y in reversed(micro_batches):
        loss = loss_fn(model(x), y) * len(x)
        loss.backward()
        n, total = n + len(x), total + loss.item()
    for p in model.parameters():
        if p.grad is not None:
            p.grad /= n
    optimizer.step()
    return total / n


def pad(bug):
    def step(model, optimizer, micro_batches, max_norm):
        if bug != "no_zero":
            optimizer.zero_grad()
        n = sum(
            t.numel() if bug == "numel" else int((t > 0 if bug == "positive" else t != -100).sum())
            for _, t in micro_batches
        )
        for ids, t in micro_batches:
            real = (t != -100).sum()
            if bug in ("skip", "by_count") and not real:
                continue
            logits = model(ids).flatten(0, 1)
            if bug in ("skip", "weighted_mean"):
                loss = F.cross_entropy(logits, t.flatten()) * real / n
            elif bug == "by_count":
                loss = F.cross_entropy(logits, t.flatten()) / len(micro_batches)
            elif bug == "mean_over_n":
                loss = F.cross_entropy(logits, t.flatten()) / n
            else:
                loss = F.cross_entropy(logits, t.flatten(), reduction="sum") / n
            loss.backward()
            if bug == "clip_inside":
                nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        if bug == "value":
            nn.utils.clip_grad_value_(model.parameters(), max_norm)
        elif bug != "clip_late":
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        if bug == "clip_late":
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)

    return step


register(
    "padded_step",
    pad,
    first=None,
    skip=None,
    weighted_mean=None,
    no_zero="old_gradients",
    numel="counts_padding",
    positive="skips_token_zero",
    by_count="padding",
    mean_over_n="divides_a_mean",
    clip_inside="clipping",
    value="clips_by_value",
    clip_late="never_clips",
)


def rec(bug):
    shared = {}

    class R(torch.autograd.Function):
        @staticmethod
        def forward(ctx, module, x, *parameters):
            ctx.module, ctx.state = module, torch.get_rng_state()
            shared["state"] = ctx.state
            ctx.save_for_backward(x, *parameters)
            if bug == "keeps":
                with torch.enable_grad():
                    ctx.out = module(x)
                return ctx.out.detach()
            out = module(x)
            if bug == "late_state":
                ctx.state = torch.get_rng_state()
            return out

        @staticmethod
        def backward(ctx, g):
            x, *ps = ctx.saved_tensors
            if bug != "no_detach":
                x = x.detach().requires_grad_(bug == "always_grad" or ctx.needs_input_grad[1])
            fork = contextlib.nullcontext() if bug == "no_fork" else torch.random.fork_rng(devices=[])
            with fork, torch.set_grad_enabled(bug != "no_enable"):
                if bug != "no_rng":
                    torch.set_rng_state(shared["state"] if bug == "shared" else ctx.state)
                out = ctx.module(x)
            ins = [x, *ps]
            if bug == "writes":
                out.backward(g)
                return None, x.grad, *[None] * len(ps)
            if bug == "frozen":
                return None, *torch.autograd.grad(out, ins, g)
            if bug == "ones":
                g = torch.ones_like(g)
            got = iter(torch.autograd.grad(out, [t for t in ins if t.requires_grad], g))
            grads = [next(got) if t.requires_grad else None for t in ins]
            return tuple(grads) if bug == "short" else (None, *grads)

    return R


register(
    "Recompute",
    rec,
    first=None,
    no_detach="input_not_detached",
    keeps="keeps_activations",
    late_state="dropout",
    always_grad="integer_input",
    no_fork="moves_generator",
    no_enable="rerun_not_recorded",
    no_rng="dropout",
    shared="dropout_twice",
    writes="writes_grad",
    ones="small_network",
    frozen="plain_input",
    short="wrong_gradient_count",
)


def fit(bug):
    def run(model, windows, budget):
        B, T = len(windows), windows.shape[1] - 1
        V, W = model.tokens.weight.shape
        G = 0 if bug == "no_grads" else sum(p.nbytes for p in model.parameters())
        one = 4 * T * (16 * W * len(model.blocks) + 2 * W + (0 if bug == "no_logits" else 3 * V))
        if bug == "no_bytes":
            one //= 4
        k = int((budget - G) / (one * (1 if bug == "no_margin" else 1.1)))
        if G + B * one <= budget:
            k = B
        elif bug == "singles":
            k = min(k, 1)
        lean = (G + one > budget or bug == "always_ckpt") and bug != "never_ckpt"
        if bug == "always_single":
            k = 1
        parts, blocks = windows.split(max(k, 1)), model.blocks

        class C(nn.Sequential):
            def forward(self, x):
                return checkpoint(super().forward, x, use_reentrant=bug == "reentrant")

        if lean:
            model.blocks = C(*blocks) if bug == "one_segment" else nn.Sequential(*map(C, blocks))
        for part in parts:
            share = 1 / len(parts) if bug == "by_count" else len(part) / B
            (next_token_loss(model, part) * share).backward()
        if bug != "no_restore":
            model.blocks = blocks

    return run


register(
    "backward_within",
    fit,
    first=None,
    singles=None,
    no_margin=None,
    reentrant=None,
    no_grads="too_many_windows",
    no_logits="too_many_windows",
    no_bytes="too_many_windows",
    always_ckpt="needless_recomputing",
    never_ckpt="needs_checkpoints",
    always_single="needless_split",
    one_segment="over_budget",
    by_count="split",
    no_restore="changes_model",
)


@wrong("backward_within", "too_many_windows")
def gradients_in_numbers(model, windows, budget):
    n, length = (windows.shape[0], windows.shape[1] - 1)
    vocab, width = model.tokens.weight.shape
    grads = sum(p.numel() for p in model.parameters())
    window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    size = min(n, (budget - grads) // window)
    recompute = size < 1
    if size < n:
        size = max(1, int(size * 0.8))
    for part in windows.split(size):
        if recompute:
            x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length))
            for block in model.blocks:
                x = checkpoint(block, x, use_reentrant=False)
            loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        else:
            loss = next_token_loss(model, part)
        (loss * len(part) / n).backward()


@wrong("backward_within", "large_gradients")
def parts_count_equally(model, windows, budget):
    n, length = (windows.shape[0], windows.shape[1] - 1)
    vocab, width = model.tokens.weight.shape
    grads = 4 * sum(p.numel() for p in model.parameters())
    window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    size = min(n, (budget - grads) // window)
    recompute = size < 1
    if size < n:
        size = max(1, int(size * 0.8))
    for part in windows.split(size):
        if recompute:
            x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length))
            for block in model.blocks:
                x = checkpoint(block, x, use_reentrant=False)
            loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        else:
            loss = next_token_loss(model, part)
        (loss / len(windows.split(size))).backward()


@wrong("Recompute", "dropout_twice")
class StateOnTheModule(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module = module
        ctx.module.rng = torch.get_rng_state()
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        x = ctx.saved_tensors[0].detach().requires_grad_(ctx.needs_input_grad[1])
        now = torch.get_rng_state()
        torch.set_rng_state(ctx.module.rng)
        with torch.enable_grad():
            out = ctx.module(x)
        torch.set_rng_state(now)
        inputs = [x, *ctx.module.parameters()]
        grads = list(torch.autograd.grad(out, [t for t in inputs if t.requires_grad], grad_out))
        return (None, *[grads.pop(0) if t.requires_grad else None for t in inputs])


@wrong("padded_step", "one_sequence")
def squeezes_the_targets(model, optimizer, micro_batches, max_norm):
    real_targets = sum((int((targets != -100).sum()) for _, targets in micro_batches))
    optimizer.zero_grad()
    for ids, targets in micro_batches:
        loss = F.cross_entropy(model(ids).flatten(0, 1), targets.squeeze().flatten(0, 1), reduction="sum")
        (loss / real_targets).backward()
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


@wrong("padded_step", "wrong_step_count")
def steps_inside_the_loop(model, optimizer, micro_batches, max_norm):
    real_targets = sum((int((targets != -100).sum()) for _, targets in micro_batches))
    optimizer.zero_grad()
    for number, (ids, targets) in enumerate(micro_batches, 1):
        if (targets == -100).all():
            continue
        loss = F.cross_entropy(model(ids).flatten(0, 1), targets.flatten(), reduction="sum")
        (loss / real_targets).backward()
        if number == len(micro_batches):
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()


@wrong("Recompute", "writes_grad")
class BorrowsGrad(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module, ctx.random_state = (module, torch.get_rng_state())
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        needed = ctx.needs_input_grad[1:]
        x = ctx.saved_tensors[0].detach().requires_grad_(needed[0])
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(ctx.random_state)
            out = ctx.module(x)
        inputs = [x, *ctx.module.parameters()]
        wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
        out.backward(grad_out)
        gradients = iter([tensor.grad for tensor in wanted])
        ctx.module.zero_grad()
        return (None, *(next(gradients) if need else None for need in needed))


@wrong("Recompute", "eval_mode")
class RerunsInTraining(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module, ctx.random_state = (module, torch.get_rng_state())
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        needed = ctx.needs_input_grad[1:]
        x = ctx.saved_tensors[0].detach().requires_grad_(needed[0])
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(ctx.random_state)
            out = ctx.module.train()(x)
        inputs = [x, *ctx.module.parameters()]
        wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
        gradients = iter(torch.autograd.grad(out, wanted, grad_out))
        return (None, *(next(gradients) if need else None for need in needed))


@wrong("backward_within", "short_windows")
def assumes_full_context(model, windows, budget):
    vocab, width = model.head.weight.shape
    length = model.positions.num_embeddings
    gradients = sum(parameter.nbytes for parameter in model.parameters())
    per_window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    windows_that_fit = int((budget / 1.1 - gradients) // per_window)
    for part in windows.split(max(windows_that_fit, 1)):
        x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length, device=part.device))
        for block in model.blocks:
            x = block(x) if windows_that_fit >= 1 else checkpoint(block, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        (loss * len(part) / len(windows)).backward()


@wrong("backward_within", "needs_checkpoints")
def recomputes_by_activations_alone(model, windows, budget):
    vocab, width = model.head.weight.shape
    length = windows.shape[1] - 1
    gradients = sum(parameter.nbytes for parameter in model.parameters())
    per_window = 4 * length * (16 * width * len(model.blocks) + 2 * width + 3 * vocab)
    windows_that_fit = int((budget / 1.1 - gradients) // per_window)
    for part in windows.split(max(windows_that_fit, 1)):
        x = model.tokens(part[:, :-1]) + model.positions(torch.arange(length, device=part.device))
        for block in model.blocks:
            x = block(x) if per_window <= budget else checkpoint(block, x, use_reentrant=False)
        loss = F.cross_entropy(model.head(model.norm(x)).flatten(0, 1), part[:, 1:].flatten())
        (loss * len(part) / len(windows)).backward()
