import statistics
import time
from collections import defaultdict
from statistics import mean, median

import torch
import torch.nn.functional as F

from tests.answers import right, wrong


def variant(mark, name, doc, function, **options):
    """Registers `function` with some options fixed."""

    def answer(*args, **kwargs):
        return function(*args, **kwargs, **options)

    answer.__name__ = answer.__qualname__ = name
    answer.__doc__ = doc
    globals()[name] = mark(answer)


def timer(work, clock, synchronize, warmup, repeats, bug=None, sum_up=median):
    times = []
    for _ in range(0 if bug == "no_warm" else warmup):
        work()
        if bug == "sync_in_warm":
            synchronize()
    now = time.perf_counter if bug == "real" else clock
    for _ in range(repeats):
        if bug not in ("no_before", "sync_in_warm", "none"):
            synchronize()
        start = now()
        work()
        if bug not in ("no_after", "none"):
            synchronize()
        times.append(now() - start)
    return sum_up(times)


variant(right("time_on_device"), "timer_first", "", timer)


@right("time_on_device")
def timer_stamps(work, clock, synchronize, warmup, repeats):
    stamps = []
    for _ in range(warmup + repeats):
        synchronize()
        stamps.append(clock())
        work()
    synchronize()
    stamps.append(clock())
    return median(b - a for a, b in zip(stamps[warmup:], stamps[warmup + 1 :]))


variant(
    right("time_on_device"),
    "timer_quantile",
    "",
    timer,
    sum_up=lambda t: torch.tensor(t).double().quantile(0.5).item(),
)
variant(
    wrong("time_on_device", "queued_warmup"),
    "timer_no_before",
    "No sync before the first reading.",
    timer,
    bug="no_before",
)
variant(
    wrong("time_on_device", "in_the_background"),
    "timer_no_after",
    "No sync after work.",
    timer,
    bug="no_after",
)
variant(wrong("time_on_device", "in_the_background"), "timer_no_sync", "Never syncs.", timer, bug="none")
variant(
    wrong("time_on_device", "queued_before"),
    "timer_sync_in_warm",
    "Drains only in the warm-up loop.",
    timer,
    bug="sync_in_warm",
)
variant(
    wrong("time_on_device", "wrong_call_count"), "timer_no_warm", "Skips the warm-up.", timer, bug="no_warm"
)
variant(
    wrong("time_on_device", "own_clock"),
    "timer_real_clock",
    "Uses perf_counter, not clock.",
    timer,
    bug="real",
)
variant(wrong("time_on_device", "mean"), "timer_mean", "Mean, not median.", timer, sum_up=mean)
variant(wrong("time_on_device", "minimum"), "timer_min", "Minimum, not median.", timer, sum_up=min)
variant(
    wrong("time_on_device", "even_count"),
    "timer_upper",
    "Upper middle value.",
    timer,
    sum_up=statistics.median_high,
)
variant(
    wrong("time_on_device", "milliseconds"),
    "timer_ms",
    "Times 1000, as in the lesson.",
    timer,
    sum_up=lambda t: 1000 * median(t),
)


def once(f, clock):
    start = clock()
    f()
    return clock() - start


def ratios(a, b):
    return [x / y for x, y in zip(a, b)]


def racer(old, new, clock, calls, sum_up=lambda a, b: median(ratios(a, b)), bug=None):
    if bug == "blocks":
        return sum_up([once(old, clock) for _ in range(calls)], [once(new, clock) for _ in range(calls)])
    if bug == "warm":
        old(), new()
    pairs = [(once(old, clock), once(new, clock)) for _ in range(3 if bug == "three" else calls)]
    return sum_up(*zip(*pairs))


variant(right("fair_speedup"), "race_first", "", racer)


@right("fair_speedup")
def race_abba(old, new, clock, calls):
    found = []
    for _ in range(calls // 2):
        a, b, c, d = (once(f, clock) for f in (old, new, new, old))
        found += [a / b, d / c]
    return median(found)


variant(
    right("fair_speedup"),
    "race_trimmed",
    "",
    racer,
    sum_up=lambda a, b: mean(sorted(ratios(a, b))[len(a) // 4 : -len(a) // 4]),
)
variant(
    wrong("fair_speedup", "divides_summaries"),
    "race_lesson",
    "Ratio of medians, as the lesson does.",
    racer,
    sum_up=lambda a, b: median(a) / median(b),
)
variant(
    wrong("fair_speedup", "divides_summaries"),
    "race_minima",
    "Ratio of minima.",
    racer,
    sum_up=lambda a, b: min(a) / min(b),
)
variant(
    wrong("fair_speedup", "outliers"),
    "race_mean",
    "Mean of ratios.",
    racer,
    sum_up=lambda a, b: mean(ratios(a, b)),
)
variant(
    wrong("fair_speedup", "outliers"),
    "race_sums",
    "Ratio of totals.",
    racer,
    sum_up=lambda a, b: sum(a) / sum(b),
)
variant(
    wrong("fair_speedup", "upside_down"),
    "race_inverse",
    "new / old.",
    racer,
    sum_up=lambda a, b: median(ratios(b, a)),
)
variant(wrong("fair_speedup", "not_interleaved"), "race_blocks", "No turns.", racer, bug="blocks")
variant(
    wrong("fair_speedup", "too_many_calls"),
    "race_over_budget",
    "Warm-up on top of the budget.",
    racer,
    bug="warm",
)
variant(wrong("fair_speedup", "outliers"), "race_three", "Only three pairs.", racer, bug="three")
variant(
    wrong("fair_speedup", "outliers"),
    "race_second_pair",
    "Trusts one pair.",
    racer,
    sum_up=lambda a, b: a[1] / b[1],
)

KEYS = [
    "total += loss.detach()",
    "total += float(loss)",
    "if loss.isnan(): skip()",
    "if len(logits) < 64: skip()",
    "right = (logits.argmax(1) == labels).sum()",
    "mistakes = labels[logits.argmax(1) != labels]",
    "picked = logits.gather(1, labels[:, None])",
    "smaller = min(loss, total)",
]


def waits(at):
    return {k: "waits" if i in at else "goes on" for i, k in enumerate(KEYS)}


variant(right("waits_for_device"), "waits_first", "", waits, at={1, 2, 5, 7})
variant(right("waits_for_device"), "waits_reversed", "", lambda: dict(reversed(waits({1, 2, 5, 7}).items())))
variant(
    wrong("waits_for_device", "builtin_min"),
    "waits_min",
    "Thinks min stays on the device.",
    waits,
    at={1, 2, 5},
)
variant(wrong("waits_for_device", "mask"), "waits_mask", "Thinks masks do not wait.", waits, at={1, 2, 7})
variant(
    wrong("waits_for_device", "branch_on_shape"), "waits_len", "Thinks len waits.", waits, at={1, 2, 3, 5, 7}
)


def costly(events, count=3, bug=None):
    keys = {"start": lambda e: e[1], "short_first": lambda e: e[1:], "unsorted": lambda e: 0}
    key = keys.get(bug, lambda e: (e[1], -e[2]))
    if bug == "mutates":
        events.sort(key=key)
    own, stack = defaultdict(float), []
    for name, start, end in sorted(events, key=key):
        while stack and (stack[-1][1] < start if bug == "touch" else stack[-1][1] <= start):
            stack.pop()
            if bug == "pop_once":
                break
        own[name] = end - start + (0 if bug == "overwrite" else own[name])
        for parent, _ in {"total": [], "all": stack}.get(bug, stack[-1:]):
            own[parent] -= end - start
        stack.append((name, end))
    ranked = sorted(own.items(), key=lambda p: p[1], reverse=bug != "ascending")
    ranked = ranked[: 3 if bug == "three" else count]
    return [n for n, _ in ranked] if bug == "names" else ranked


variant(right("costliest_ops"), "ops_first", "", costly)


@right("costliest_ops")
def ops_slices(events, count=3):
    cuts, own = sorted({t for _, *span in events for t in span}), {n: 0.0 for n, _, _ in events}
    for a, b in zip(cuts, cuts[1:]):
        if over := [(e - s, n) for n, s, e in events if s <= a and b <= e]:
            own[min(over)[1]] += b - a
    return sorted(own.items(), key=lambda p: -p[1])[:count]


@right("costliest_ops")
def ops_parents(events, count=3):
    own = defaultdict(float)
    for n, s, e in events:
        own[n] += e - s
        if over := [(b - a, m) for m, a, b in events if a <= s and e <= b and (a, b) != (s, e)]:
            own[min(over)[1]] -= e - s
    return sorted(own.items(), key=lambda p: -p[1])[:count]


for bug, mistake, doc in [
    ("start", "shared_edges", "Sorts by start only."),
    ("short_first", "shared_edges", "On equal starts the child comes first."),
    ("unsorted", "any_order", "Assumes sorted input."),
    ("touch", "back_to_back", "Takes a touching neighbour for a child."),
    ("pop_once", "three_levels", "if instead of while."),
    ("overwrite", "repeated", "Does not add up by name."),
    ("total", "total_time", "Total time."),
    ("all", "all_descendants", "Subtracts grandchildren too."),
    ("ascending", "cheapest_first", "Cheapest first."),
    ("three", "other_counts", "Ignores count."),
    ("names", "wrong_type", "Returns names only."),
]:
    variant(wrong("costliest_ops", mistake), f"ops_{bug}", doc, costly, bug=bug)
variant(
    right("costliest_ops"),
    "ops_sorts_in_place",
    "The lab only forbids changing tensors.",
    costly,
    bug="mutates",
)


def lean(model, optimizer, images, labels, batch, bug=None):
    if bug == "all":
        x = (images / 255)[batch]
    elif bug == "float_all":
        x = images.float()[batch] / 255
    elif bug == "stack":
        x = torch.stack([images[i] for i in batch]) / 255
    else:
        x = images[batch] / 255
    x, y = (x if bug == "raw" else (x - 0.2860) / 0.3530).flatten(1), labels[batch]
    if bug == "784":
        x = x.view(-1, 784)
    if bug != "no_zero":
        optimizer.zero_grad()
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    if bug != "no_step":
        optimizer.step()
    hits = (model(x) if bug == "twice" else logits).argmax(1) == y
    if bug == "graph":
        return loss, hits.sum()
    if bug == "item":
        return torch.tensor(loss.item()), hits.sum()
    if bug == "cpu":
        return loss.detach().cpu(), hits.sum().cpu()
    if bug == "mask":
        return loss.detach(), torch.tensor(len(y[hits]), device=y.device)
    ways = {"py_sum": sum, "float": lambda h: h.float().sum(), "share": lambda h: h.float().mean()}
    return loss.detach(), ways.get(bug, torch.sum)(hits)


variant(right("lean_step"), "lean_first", "", lean)


@right("lean_step")
def lean_in_place(model, optimizer, images, labels, batch):
    x = images.flatten(1).index_select(0, batch).float().div_(255).sub_(0.2860).div_(0.3530)
    y = labels.gather(0, batch)
    logs = model(x).log_softmax(1)
    loss = F.nll_loss(logs, y)
    optimizer.zero_grad(set_to_none=False)
    loss.backward()
    optimizer.step()
    return loss.data, torch.count_nonzero(logs.max(1).indices.eq(y))


@right("lean_step")
def lean_table(model, optimizer, images, labels, batch):
    table = (torch.arange(256, device=images.device) / 255 - 0.2860) / 0.3530
    logits, y = model(table[images[batch].long()].flatten(1)), labels[batch]
    loss = F.cross_entropy(logits, y)
    params = list(model.parameters())
    for p, g in zip(params, torch.autograd.grad(loss, params)):
        p.grad = g
    optimizer.step()
    return loss.detach(), (logits.argmax(1) == y).sum()


@wrong("lean_step", "wrong_dtype")
def lean_int32(*arguments):
    """The count is an int32."""
    loss, count = lean_table(*arguments)
    return loss, count.int()


for bug, mistake, doc in [
    ("all", "whole_data_set", "Converts all images."),
    ("float_all", "whole_data_set", "Casts all images."),
    ("stack", "loops", "Loops over the batch."),
    ("raw", "not_normalised", "Drops the normalisation."),
    ("784", None, "Hard-codes 784."),
    ("no_zero", "no_zero_grad", "No zero_grad."),
    ("no_step", "skips_update", "No optimizer.step."),
    ("twice", "counts_afterwards", "Second forward pass."),
    ("graph", "keeps_graph", "Loss keeps its graph."),
    ("item", "waits", "Calls item."),
    ("cpu", "waits", "Moves results to the CPU."),
    ("mask", "waits", "Counts by boolean mask."),
    ("py_sum", "loops", "Python's sum over the batch."),
    ("float", "wrong_dtype", "Count is a float."),
    ("share", "share_right", "Returns accuracy."),
]:
    variant(wrong("lean_step", mistake), f"lean_{bug}", doc, lean, bug=bug)


@wrong("lean_step", "wrong_device")
def step_keeps_its_mean_on_the_cpu(model, optimizer, images, labels, batch):
    x, y = (images[batch].flatten(1) / 255 - torch.tensor([0.2860])) / 0.3530, labels[batch]
    optimizer.zero_grad()
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    return loss.detach(), (logits.argmax(1) == y).sum()


@wrong("costliest_ops", "fractions")
def costliest_counts_whole_ticks(events, count=3):
    owners = {}
    for name, start, end in sorted(events, key=lambda event: event[1] - event[2]):
        owners.update(dict.fromkeys(range(int(start), int(end)), name))
    times = {name: float(list(owners.values()).count(name)) for name, _, _ in events}
    return sorted(times.items(), key=lambda entry: -entry[1])[:count]


@wrong("lean_step", "batch_of_one")
def squeezes_the_batch(model, optimizer, images, labels, batch):
    x = ((images[batch] / 255 - 0.286) / 0.353).reshape(len(batch), 1, -1).squeeze()
    y = labels[batch]
    logits = model(x)
    right = (logits.argmax(dim=1) == y).sum()
    optimizer.zero_grad()
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    return (loss.detach(), right)


@wrong("fair_speedup", "too_many_calls")
def warms_up_and_takes_twenty(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    (old(), new())
    return statistics.median(seconds(old) / seconds(new) for _ in range(20))


@wrong("fair_speedup", "all_at_once")
def trims_four(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    return statistics.mean(sorted(seconds(old) / seconds(new) for _ in range(calls))[4:-4])


@wrong("fair_speedup", "short_calls")
def guards_the_division(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    return statistics.median(seconds(old) / (seconds(new) + 0.001) for _ in range(calls))


@wrong("costliest_ops", "other_counts")
def zero_means_all(events, count=3):
    self_time = defaultdict(float)
    enclosing = []
    for name, start, end in sorted(events, key=lambda event: (event[1], -event[2])):
        while enclosing and enclosing[-1][1] <= start:
            enclosing.pop()
        self_time[name] += end - start
        if enclosing:
            self_time[enclosing[-1][0]] -= end - start
        enclosing.append((name, end))
    return sorted(self_time.items(), key=lambda entry: entry[1], reverse=True)[: count or None]


@wrong("costliest_ops", "shared_edges")
def ties_by_name(events, count=3):
    self_time = defaultdict(float)
    enclosing = []
    for name, start, end in sorted(events, key=lambda event: (event[1], event[0])):
        while enclosing and enclosing[-1][1] <= start:
            enclosing.pop()
        self_time[name] += end - start
        if enclosing:
            self_time[enclosing[-1][0]] -= end - start
        enclosing.append((name, end))
    return sorted(self_time.items(), key=lambda entry: entry[1], reverse=True)[:count]


@wrong("lean_step", "old_gradients")
def clears_after_the_step(model, optimizer, images, labels, batch):
    x, y = ((images[batch].flatten(1) / 255 - 0.286) / 0.353, labels[batch])
    logits = model(x)
    loss = F.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return (loss.detach(), (logits.argmax(dim=1) == y).sum())
