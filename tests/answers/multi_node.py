import itertools
import os
import time
from collections import Counter

import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong


def gathered(value):
    everyones = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, value)
    return everyones


def step_on(model, optimizer, x, y):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()


@right("find_culprits")
def by_counter(records):
    numbers = sorted({e["collective_seq_id"] for r in records for e in r})
    for n in numbers:
        if any(r and r[0]["collective_seq_id"] > n for r in records):
            continue
        did = [
            str([(e["profiling_name"], e["input_sizes"]) for e in r if e["collective_seq_id"] == n])
            for r in records
        ]
        if len(set(did)) > 1:
            return n, [rank for rank, call in enumerate(did) if call != Counter(did).most_common(1)[0][0]]


@right("mean_metrics")
def one_table(metrics):
    names = sorted(set().union(*gathered(list(metrics))))
    table = torch.tensor([[metrics.get(name, 0.0), name in metrics] for name in names])
    dist.all_reduce(table, async_op=True).wait()
    return {name: (total / count).item() for name, (total, count) in zip(names, table)}


@right("train_on_stream")
def votes_again_after_the_loop(model, optimizer, batches):
    steps = 0
    for x, y in batches:
        if not all(gathered(True)):
            break
        step_on(model, optimizer, x, y)
        steps += 1
    else:
        gathered(False)
    return steps


@wrong("train_on_stream", "reads_ahead")
def counts_first(model, optimizer, batches):
    batches = list(batches)
    steps = min(gathered(len(batches)))
    for x, y in batches[:steps]:
        step_on(model, optimizer, x, y)
    return steps


@wrong("train_on_stream", "trains_on")
def joins(model, optimizer, batches):
    with model.join():
        return len([step_on(model, optimizer, x, y) for x, y in batches])


@right("load_on_every_node")
def a_group_for_each_node(path, download):
    group, _ = dist.new_subgroups(int(os.environ["LOCAL_WORLD_SIZE"]))
    missing = not path.exists()
    dist.barrier(group)
    if missing and dist.get_rank(group) == dist.get_world_size(group) - 1:
        download(path)
    dist.barrier(group)
    return torch.load(path)


@wrong("load_on_every_node", "node_left_out")
def only_moves_the_barrier(path, download):
    if dist.get_rank() == 0 and not path.exists():
        download(path)
    dist.barrier()
    return torch.load(path)


@wrong("load_on_every_node", "reads_too_early")
def no_barrier(path, download):
    if os.environ["LOCAL_RANK"] == "0" and not path.exists():
        download(path)
    return torch.load(path)


@wrong("load_on_every_node", "downloads_again")
def always_downloads(path, download):
    if os.environ["LOCAL_RANK"] == "0":
        download(path)
    dist.barrier()
    return torch.load(path)


@right("step_despite_oom")
def gathers_gradients(model, optimizer, x, y):
    try:
        mine = torch.autograd.grad(F.cross_entropy(model(x), y), list(model.parameters()))
    except torch.OutOfMemoryError:
        mine = None
    good = [theirs for theirs in gathered(mine) if theirs]
    if good:
        for parameter, *gradients in zip(model.parameters(), *good):
            parameter.grad = torch.stack(gradients).mean(0)
        optimizer.step()
    return len(good)


@right("resume_from_newest")
def gathers_whole_files(model, optimizer, path):
    files = [saved for saved in gathered(torch.load(path) if path.exists() else None) if saved]
    if not files:
        return 0
    newest = max(files, key=lambda saved: saved["step"])
    model.load_state_dict(newest["model"])
    optimizer.load_state_dict(newest["optimizer"])
    return newest["step"]


def reduced(v, op="SUM"):
    t = torch.tensor(v)
    dist.all_reduce(t, getattr(dist.ReduceOp, op))
    return t.item()


def culprits(
    records, sizes=True, drop=True, ended=True, ref0=False, tiehigh=False, index=False, skip_absent=False
):
    t = [
        {
            i + 1 if index else e["collective_seq_id"]: (
                e["profiling_name"],
                str(e["input_sizes"]) if sizes else 0,
            )
            for i, e in enumerate(r)
        }
        for r in records
    ]
    if not any(t):
        return None
    lo = (max if drop else min)(min(x) for x in t if x)
    hi = (max if ended else min)(max(x) for x in t if x)
    for n in range(lo, hi + 1):
        c = [x.get(n) for x in t]
        cc = [k for k in c if k] if skip_absent else c
        best = c[0] if ref0 else Counter(cc[::-1] if tiehigh else cc).most_common(1)[0][0]
        bad = [r for r, k in enumerate(c) if k != best]
        if bad:
            return (n, bad)


@right("find_culprits")
def find_counter(records):
    return culprits(records)


@right("find_culprits")
def find_groups(records):
    for n in sorted({e["collective_seq_id"] for r in records for e in r}):
        if any(r and r[0]["collective_seq_id"] > n for r in records):
            continue
        c = [
            [(e["profiling_name"], e["input_sizes"]) for e in r if e["collective_seq_id"] == n]
            for r in records
        ]
        b = max(c, key=c.count)
        if c.count(b) < len(c):
            return (n, [i for i, k in enumerate(c) if k != b])


@wrong("find_culprits", "ignores_sizes")
def find_names_only(records):
    return culprits(records, sizes=False)


@wrong("find_culprits", "dropped_entries")
def find_judges_dropped(records):
    return culprits(records, drop=False)


@wrong("find_culprits", "short_record")
def find_shortest(records):
    return culprits(records, ended=False)


@wrong("find_culprits", "trusts_rank_zero")
def find_rank0(records):
    return culprits(records, ref0=True)


@wrong("find_culprits", "tie")
def find_tie(records):
    return culprits(records, tiehigh=True)


@wrong("find_culprits")
def find_index(records):
    return culprits(records, index=True)


@wrong("find_culprits", "extra_call")
def find_absent_never_majority(records):
    return culprits(records, skip_absent=True)


@right("mean_metrics")
def mean_tensors(metrics):
    ns = sorted(set().union(*gathered(list(metrics))))
    return {n: reduced(float(metrics.get(n, 0))) / reduced(int(n in metrics)) for n in ns}


@wrong("mean_metrics", "set_order")
def mean_set_order(metrics):
    return {
        n: reduced(float(metrics.get(n, 0))) / reduced(int(n in metrics))
        for n in set().union(*gathered(list(metrics)))
    }


@wrong("mean_metrics", "calls_depend_on_names")
def mean_int_default(metrics):
    return {
        n: reduced(metrics.get(n, 0)) / reduced(int(n in metrics))
        for n in sorted(set().union(*gathered(list(metrics))))
    }


@wrong("mean_metrics", "changed_input")
def mean_mutates(metrics):
    metrics.update(mean_tensors(metrics))
    return metrics


@right("train_on_stream")
def train_join_throw(model, optimizer, batches):
    s = 0
    try:
        with model.join(throw_on_early_termination=True):
            for b in batches:
                step_on(model, optimizer, *b)
                s += 1
    except RuntimeError:
        pass
    return s


@wrong("train_on_stream", "leaves_alone")
def train_extra_flag(model, optimizer, batches):
    s = 0
    for b in batches:
        if not reduced(1, "MIN"):
            break
        step_on(model, optimizer, *b)
        s += 1
    reduced(0, "MIN")
    return s


@wrong("train_on_stream", "unequal_streams")
def train_max(model, optimizer, batches):
    for s in itertools.count():
        b = next(batches, None)
        if not reduced(int(b is not None), "MAX"):
            return s
        step_on(model, optimizer, *b)


def local_rank():
    return int(os.environ["LOCAL_RANK"])


@right("load_on_every_node")
def load_turns(path, download):
    for r in range(dist.get_world_size()):
        if r == dist.get_rank() and (not path.exists()):
            download(path)
        dist.barrier()
    return torch.load(path)


@wrong("load_on_every_node", "reads_too_early")
def load_sleep(path, download):
    if local_rank() == 0 and (not path.exists()):
        download(path)
    time.sleep(1.5)
    return torch.load(path)


def oom_step(
    m,
    o,
    x,
    y,
    exc=torch.OutOfMemoryError,
    clear=True,
    first=True,
    world=False,
    always=False,
    only_ok=False,
    early=False,
    mul=False,
):
    if first:
        o.zero_grad()
    ok = 1
    try:
        F.cross_entropy(m(x), y).backward()
    except exc:
        ok = 0
        if early:
            return 0
        if clear:
            o.zero_grad()
    n = reduced(ok)
    if not n and (not always):
        return 0
    for p in m.parameters():
        if p.grad is None:
            p.grad = torch.zeros_like(p)
        if mul:
            p.grad *= ok
        dist.all_reduce(p.grad)
        p.grad /= dist.get_world_size() if world else max(n, 1)
    if ok or not only_ok:
        o.step()
    return n


@right("step_despite_oom")
def step_mask(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, clear=False, mul=True)


@wrong("step_despite_oom", "catches_too_much")
def step_runtime(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, exc=RuntimeError)


@wrong("step_despite_oom", "steps_on_nothing")
def step_always(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, always=True)


@wrong("step_despite_oom", "failed_rank_skips")
def step_early(model, optimizer, x, y):
    return oom_step(model, optimizer, x, y, early=True)


@wrong("step_despite_oom", "averages_weights")
def step_average_weights(model, optimizer, x, y):
    optimizer.zero_grad()
    ok = 1
    try:
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    except torch.OutOfMemoryError:
        ok = 0
    n = reduced(ok)
    if n:
        for p in model.parameters():
            p.data *= ok
            dist.all_reduce(p.data)
            p.data /= n
    return n


def resume(m, o, path, opt=True, pick=max, own=False, each=False, absent=-1, stale=False):
    s = torch.load(path) if path.exists() else None
    steps = gathered(s["step"] if s else absent)
    if max(steps) == absent:
        return 0
    n = pick(k for k in steps if k != absent)
    box = [s]
    dist.broadcast_object_list(
        box, dist.get_rank() if each and steps[dist.get_rank()] == n else steps.index(n)
    )
    c = s or box[0] if own else box[0]
    if stale and steps[dist.get_rank()] == n:
        return n
    m.load_state_dict(c["model"])
    if opt:
        o.load_state_dict(c["optimizer"])
    return n


@wrong("resume_from_newest", "out_of_step")
def resume_tie(model, optimizer, path):
    return resume(model, optimizer, path, each=True)


@wrong("resume_from_newest", "step_zero")
def resume_step_zero(model, optimizer, path):
    return resume(model, optimizer, path, absent=0)


@wrong("resume_from_newest", "holders_skip")
def resume_source_skips(model, optimizer, path):
    return resume(model, optimizer, path, stale=True)


@wrong("resume_from_newest", "calls_depend_on_disk")
def resume_early(model, optimizer, path):
    return resume(model, optimizer, path) if path.exists() else 0


@wrong("resume_from_newest", "own_file")
def resume_shares_paths(model, optimizer, path):
    a = [torch.load(p) for p in gathered(path) if p.exists()]
    if not a:
        return 0
    c = max(a, key=lambda c: c["step"])
    model.load_state_dict(c["model"])
    optimizer.load_state_dict(c["optimizer"])
    return c["step"]


@wrong("step_despite_oom", "keeps_old_gradients")
def clears_afterwards(model, optimizer, x, y):
    count = torch.tensor(1)
    try:
        F.cross_entropy(model(x), y).backward()
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
        count -= 1
    dist.all_reduce(count)
    if count:
        for p in model.parameters():
            p.grad = torch.zeros_like(p) if p.grad is None else p.grad / count
            dist.all_reduce(p.grad)
        optimizer.step()
    optimizer.zero_grad()
    return int(count)


@wrong("find_culprits", "dropped_entries")
def judges_among_those_who_remember(records):
    calls = [{e["collective_seq_id"]: (e["profiling_name"], e["input_sizes"]) for e in r} for r in records]
    for number in sorted(set().union(*calls)):
        did = {rank: made.get(number) for rank, made in enumerate(calls) if min(made, default=0) <= number}
        usual = max(did.values(), key=list(did.values()).count)
        if culprits := [rank for rank, call in did.items() if call != usual]:
            return number, culprits
    return None


@wrong("train_on_stream", "empty_stream")
def bare_first_next(model, optimizer, batches):
    steps = 0
    batch = next(batches)
    while True:
        have = torch.tensor(int(batch is not None))
        dist.all_reduce(have, op=dist.ReduceOp.MIN)
        if have.item() == 0:
            return steps
        x, y = batch
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        steps += 1
        batch = next(batches, None)


def search_with(records, sizes=lambda sizes: sizes, order=sorted, usual=lambda did: max(did, key=did.count)):
    calls = [
        {e["collective_seq_id"]: (e["profiling_name"], sizes(e["input_sizes"])) for e in r} for r in records
    ]
    for number in range(max(min(c, default=1) for c in calls), max(max(c, default=0) for c in calls) + 1):
        did = [made.get(number) for made in calls]
        if ranks := {rank for rank, call in enumerate(did) if call != usual(did)}:
            return number, order(ranks)
    return None


@wrong("find_culprits", "several_inputs")
def first_input_only(records):
    return search_with(records, sizes=lambda sizes: sizes[:1])


@wrong("find_culprits", "many_ranks")
def in_the_order_of_a_set(records):
    return search_with(records, order=list)


@wrong("find_culprits", "tie_with_no_call")
def a_call_wins_a_tie(records):
    return search_with(records, usual=lambda did: max(did, key=lambda c: (did.count(c), c is not None)))


@wrong("resume_from_newest", "with_buffers")
def sends_parameters_only(model, optimizer, path):
    mine = torch.load(path) if path.exists() else {"step": -1}
    steps = gathered(mine["step"])
    if max(steps) < 0:
        return 0
    source, parcel = steps.index(max(steps)), [mine.get("optimizer")]
    if dist.get_rank() == source:
        model.load_state_dict(mine["model"])
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), source)
    dist.broadcast_object_list(parcel, source)
    optimizer.load_state_dict(parcel[0])
    return max(steps)


@right("load_on_every_node")
def downloads_by_keyword(path, download):
    if local_rank() == 0 and not path.exists():
        download(path=path)
    dist.barrier()
    return torch.load(path)


@right("load_on_every_node")
def load_on_a_multiple_of_the_nodes_size(path, download):
    if dist.get_rank() % int(os.environ["LOCAL_WORLD_SIZE"]) == 0 and not path.exists():
        download(path)
    dist.barrier()
    return torch.load(path)
