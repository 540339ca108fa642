import torch
import torch.distributed as dist

from tests.answers import right, wrong


@right("broadcast_state")
def broadcast_each_tensor(model):
    for t in [*model.parameters(), *model.buffers()]:
        dist.broadcast(t.detach(), src=0)


@right("broadcast_state")
def broadcast_as_objects(model):
    tensors = [*model.parameters(), *model.buffers()]
    box = [[t.detach().clone() for t in tensors]]
    dist.broadcast_object_list(box, src=0)
    with torch.no_grad():
        for t, value in zip(tensors, box[0]):
            t.copy_(value)


@wrong("broadcast_state", "skips_buffers")
def broadcast_misses_nonpersistent_buffers(model):
    for t in model.state_dict().values():
        dist.broadcast(t, src=0)


@wrong("broadcast_state", "skips_buffers")
def broadcast_flat_rounds_integer_buffers(model):
    tensors = [*model.parameters(), *model.buffers()]
    flat = torch.cat([t.detach().flatten() for t in tensors])
    dist.broadcast(flat, src=0)
    for t, part in zip(tensors, flat.split([t.numel() for t in tensors])):
        t.data.copy_(part.view_as(t))


@wrong("broadcast_state", "replaces_parameters")
def rebinds_data(model):
    for t in [*model.parameters(), *model.buffers()]:
        c = t.detach().clone()
        dist.broadcast(c, 0)
        t.data = c


@wrong("broadcast_state", "replaces_parameters")
def new_buffers(model):
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), 0)
    for module in model.modules():
        for name, buffer in module.named_buffers(recurse=False):
            dist.broadcast(received := buffer.clone(), 0)
            setattr(module, name, received)
