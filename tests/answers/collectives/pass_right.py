import torch
import torch.distributed as dist

from tests.answers import right, wrong


@right("pass_right")
def receive_in_the_background(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    if n == 1:
        return tensor.clone()
    received = torch.empty_like(tensor)
    request = dist.irecv(received, (rank - 1) % n)
    dist.send(tensor, (rank + 1) % n)
    request.wait()
    return received


@right("pass_right")
def even_ranks_send_first(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    if n == 1:
        return tensor.clone()
    received = tensor.new_empty(tensor.shape)
    calls = [(dist.send, tensor.contiguous(), (rank + 1) % n), (dist.recv, received, (rank - 1) % n)]
    for call, buffer, peer in calls[::-1] if rank % 2 else calls:
        call(buffer, peer)
    return received


@wrong("pass_right", "never_waits")
def never_waits_for_the_receive(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    if n == 1:
        return tensor.clone()
    received = torch.empty_like(tensor)
    dist.irecv(received, (rank - 1) % n)
    dist.send(tensor, (rank + 1) % n)
    return received


@wrong("pass_right", "all_receive_first")
def everyone_receives_first(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    if n == 1:
        return tensor.clone()
    received = torch.empty_like(tensor)
    dist.recv(received, (rank - 1) % n)
    dist.send(tensor, (rank + 1) % n)
    return received
