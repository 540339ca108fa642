import torch
import torch.distributed as dist

from tests.answers import right, wrong


@right("average_gradients")
def average_each_in_place(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)
            p.grad /= n


@right("average_gradients")
def average_by_gather(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            parts = [torch.empty_like(p.grad) for _ in range(n)]
            dist.all_gather(parts, p.grad)
            p.grad = torch.stack(parts).mean(0)


@right("average_gradients")
def average_async(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    for request in [dist.all_reduce(g.div_(dist.get_world_size()), async_op=True) for g in grads]:
        request.wait()


@right("average_gradients")
def average_flat_in_double(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    flat = torch.cat([g.flatten().double() for g in grads])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for g, part in zip(grads, flat.split([g.numel() for g in grads])):
        g.copy_(part.view_as(g))


@wrong("average_gradients", "double_gradients")
def average_flat_in_float32_loses_precision(model):
    grads = [p.grad for p in model.parameters() if p.requires_grad]
    flat = torch.cat([g.flatten().float() for g in grads])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for g, part in zip(grads, flat.split([g.numel() for g in grads])):
        g.copy_(part.view_as(g))


@wrong("average_gradients", "sums")
def average_only_sums(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)


@wrong("average_gradients", "divides_by_two")
def average_divides_by_two(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad)
            p.grad /= 2


@wrong("average_gradients", "sums")
def average_divides_a_local_name(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            g = p.grad
            dist.all_reduce(g)
            g = g / n


@wrong("average_gradients", "unchanged")
def average_reduces_a_temporary(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.grad / n)


@wrong("average_gradients", "only_rank_0")
def average_only_on_rank_zero(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.reduce(p.grad, dst=0)
            p.grad /= n


@wrong("average_gradients", "changes_weights")
def average_weights_instead(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            dist.all_reduce(p.data)
            p.data /= n


@wrong("average_gradients", "never_waits")
def average_never_waits(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None:
            p.grad /= n
            dist.all_reduce(p.grad, async_op=True)


@wrong("average_gradients", "frozen_layer")
def average_gives_frozen_zeros(model):
    for p in model.parameters():
        if p.grad is None:
            p.grad = torch.zeros_like(p)
        dist.all_reduce(p.grad)
        p.grad /= dist.get_world_size()


@wrong("average_gradients", "unmatched_call")
def average_skips_locally_zero_gradients(model):
    n = dist.get_world_size()
    for p in model.parameters():
        if p.grad is not None and p.grad.any():
            dist.all_reduce(p.grad)
            p.grad /= n


@wrong("average_gradients", "reduces_a_copy")
def average_in_a_reshaped_copy(model):
    for p in model.parameters():
        if p.grad is not None:
            flat = p.grad.reshape(-1)
            dist.all_reduce(flat)
            flat /= dist.get_world_size()


@right("average_gradients")
def average_through_futures(model):
    gradients = [p.grad for p in model.parameters() if p.requires_grad]
    torch.futures.wait_all([dist.all_reduce(g, async_op=True).get_future() for g in gradients])
    for gradient in gradients:
        gradient.div_(dist.get_world_size())
