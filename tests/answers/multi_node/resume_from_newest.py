import torch
import torch.distributed as dist

from tests.answers import right, wrong
from tests.answers.multi_node.collectives import gathered


@right("resume_from_newest")
def gathers_whole_files(model, optimizer, path):
    files = [saved for saved in gathered(torch.load(path) if path.exists() else None) if saved]
    if not files:
        return 0
    newest = max(files, key=lambda saved: saved["step"])
    model.load_state_dict(newest["model"])
    optimizer.load_state_dict(newest["optimizer"])
    return newest["step"]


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
