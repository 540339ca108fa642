import math

import torch
import torch.distributed as dist
import torch.nn.functional as F

from tests.answers import right, wrong


@right("mesh_peers")
def peers_from_a_tensor(rank, shape, axis):
    lines = torch.arange(math.prod(shape)).reshape(shape).movedim(axis, -1).reshape(-1, shape[axis])
    return next(line for line in lines.tolist() if rank in line)


@right("bubble_share")
def bubble_by_playing(stage_times, microbatches):
    free = [0.0] * len(stage_times)
    for _ in range(microbatches):
        ready = 0.0
        for stage, time in enumerate(stage_times):
            ready = free[stage] = max(ready, free[stage]) + time
    return sum(free[-1] - microbatches * time for time in stage_times) / (free[-1] * len(free))


def summing(group):
    def summed(tensor):
        dist.all_reduce(tensor := tensor.detach().contiguous().clone(), group=group)
        return tensor

    return summed


def entering(x, group):
    x = x.clone()
    x.register_hook(summing(group))
    return x


def leaving(part, group):
    return summing(group)(part) + (part - part.detach())


def mlp_with_hooks(slip=None):
    def mlp(x, up_weight, up_bias, down_weight, down_bias, group):
        group = None if slip == "wrong_output" else group
        if slip == "sums_residual":
            x.register_hook(summing(group))
        elif slip != "partial_input_gradient":
            x = entering(x, None if slip == "wrong_gradient" else group)
        part = F.gelu(x @ up_weight.T + up_bias) @ down_weight.T
        if slip == "sums_output_gradient":
            part = entering(part, group)
        if slip == "divides_gradient":
            return leaving(part + down_bias / group.size(), group)
        return leaving(part, group) + down_bias

    mlp.__name__ = slip or "mlp_with_hooks"
    return mlp


right("parallel_mlp")(mlp_with_hooks())
for mistake in (
    "wrong_output",
    "sums_residual",
    "partial_input_gradient",
    "sums_output_gradient",
    "wrong_gradient",
    "divides_gradient",
):
    wrong("parallel_mlp", mistake)(mlp_with_hooks(mistake))


def attention_written_out(slip=None):
    def attention(x, query, key, value, out, heads, group):
        size = len(query) // heads if slip == "wrong_head_count" else x.shape[-1] // heads
        copies = (
            [entering(x, group) for _ in range(3)] if slip == "sends_too_much" else [entering(x, group)] * 3
        )
        q, k, v = (
            (c @ w.T).unflatten(-1, (-1, size)).transpose(1, 2)
            for c, w in zip(copies, (query, key, value), strict=True)
        )
        scores = q @ k.mT / size**0.5 + torch.full(
            (x.shape[1],) * 2, 0 if slip == "not_causal" else -math.inf
        ).triu(1)
        part = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2) @ out.T
        return part if slip == "partial_output" else leaving(part, group)

    attention.__name__ = slip or "attention_written_out"
    return attention


right("parallel_attention")(attention_written_out())
for mistake in ("wrong_head_count", "sends_too_much", "partial_output", "not_causal"):
    wrong("parallel_attention", mistake)(attention_written_out(mistake))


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


def attention_joined_by(join, count=lambda heads: heads):
    def attention(x, query, key, value, out, heads, group):
        x, mine = entering(x, group), count(heads) // group.size()
        q, k, v = ((x @ w.T).unflatten(-1, (mine, -1)).transpose(1, 2) for w in (query, key, value))
        return leaving(join(F.scaled_dot_product_attention(q, k, v, is_causal=True)) @ out.T, group)

    return attention


@wrong("parallel_attention", "mixes_heads_and_positions")
def joins_without_transposing(*arguments):
    return attention_joined_by(lambda mixed: mixed.reshape(len(mixed), mixed.shape[2], -1))(*arguments)


@wrong("parallel_attention", "wrong_head_count")
def always_eight_heads(*arguments):
    return attention_joined_by(lambda mixed: mixed.transpose(1, 2).flatten(2), lambda heads: 8)(*arguments)


@wrong("parallel_attention")
def squeezes_the_heads(*arguments):
    return attention_joined_by(lambda mixed: mixed.transpose(1, 2).squeeze().flatten(2))(*arguments)
