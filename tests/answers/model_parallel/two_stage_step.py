import torch
import torch.distributed as dist

from tests.answers import right, wrong


def pipeline_by_index(slip=None):
    def pipeline(stage, inputs, targets, loss_fn, microbatches):
        xs, ys = inputs.chunk(microbatches), targets.chunk(microbatches)
        buffers, requests, kept = [torch.empty_like(x) for x in xs], [], []
        if dist.get_rank() == 0:
            lead = {"no_overlap": 0, "too_many_in_flight": microbatches}.get(slip, 1)
            for i in range(microbatches + lead):
                if i < microbatches:
                    kept.append(stage(xs[i]))
                    requests.append(dist.isend(kept[i].detach(), 1))
                if i >= lead:
                    dist.recv(buffers[i - lead], 1)
                    kept[i - lead].backward(buffers[i - lead])
        else:
            for hidden, y in zip(buffers, ys, strict=True):
                dist.recv(hidden, 0)
                kept.append(loss_fn(stage(hidden.requires_grad_()), y))
                (kept[-1] / (1 if slip == "sums_losses" else microbatches)).backward()
                requests.append(dist.isend(hidden.grad, 0))
        for request in requests:
            request.wait()
        return torch.stack(kept).mean().item() if dist.get_rank() else None

    pipeline.__name__ = slip or "pipeline_by_index"
    return pipeline


right("two_stage_step")(pipeline_by_index())
for mistake in ("no_overlap", "too_many_in_flight", "sums_losses"):
    wrong("two_stage_step", mistake)(pipeline_by_index(mistake))


@right("two_stage_step")
def blocking_sends_in_turn(stage, inputs, targets, loss_fn, microbatches):
    xs, total = inputs.chunk(microbatches), 0.0
    if dist.get_rank() == 0:
        following = stage(xs[0])
        dist.send(following.detach(), 1)
        for x in (*xs[1:], None):
            output, following = following, None if x is None else stage(x)
            dist.recv(gradient := torch.empty_like(output), 1)
            if following is not None:
                dist.send(following.detach(), 1)
            output.backward(gradient)
        return None
    for x, y in zip(xs, targets.chunk(microbatches), strict=True):
        dist.recv(hidden := torch.empty_like(x), 0)
        (loss := loss_fn(stage(hidden.requires_grad_()), y) / microbatches).backward()
        dist.send(hidden.grad, 0)
        total += loss.item()
    return total
