import torch
import torch.distributed as dist

from tests.answers import right, wrong


@right("ring_all_reduce")
def one_loop_round_the_ring(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@right("ring_all_reduce")
def every_rank_is_the_hub_of_a_share(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = tensor.view(-1).tensor_split(n)
    others = [other for other in range(n) if other != rank]
    parts = [torch.empty_like(chunks[rank]) for _ in others]
    requests = [dist.irecv(part, other) for part, other in zip(parts, others)]
    for request in requests + [dist.isend(chunks[other], other) for other in others]:
        request.wait()
    for part in parts:
        chunks[rank].add_(part)
    requests = [dist.irecv(chunks[other], other) for other in others]
    for request in requests + [dist.isend(chunks[rank], other) for other in others]:
        request.wait()


@right("ring_all_reduce")
def padded_batched_ring_turning_left(tensor):
    rank, n, size = dist.get_rank(), dist.get_world_size(), tensor.numel()
    width = size // n + 1
    table = torch.cat([tensor.flatten(), tensor.new_zeros(n * width - size)]).view(n, width)

    def shift(outgoing):
        incoming = torch.empty_like(outgoing)
        send = dist.P2POp(dist.isend, outgoing, (rank - 1) % n)
        receive = dist.P2POp(dist.irecv, incoming, (rank + 1) % n)
        for request in dist.batch_isend_irecv([send, receive]):
            request.wait()
        return incoming

    for step in range(1, n):
        table[(rank + step + 1) % n] += shift(table[(rank + step) % n])
    for step in range(1, n):
        table[(rank + step) % n] = shift(table[(rank + step - 1) % n])
    tensor.copy_(table.flatten()[:size].view_as(tensor))


@right("ring_all_reduce")
def whole_tensor_up_a_chain_and_back(tensor):
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    if rank > 0:
        dist.recv(incoming := torch.empty_like(tensor), rank - 1)
        tensor += incoming
    if rank < last:
        dist.send(tensor, rank + 1)
        dist.recv(tensor, rank + 1)
    if rank > 0:
        dist.send(tensor, rank - 1)


@wrong("ring_all_reduce", "too_few_chunks")
def cuts_with_chunk(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).chunk(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "not_flattened")
def cuts_without_flattening(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "unequal_sizes")
def buffer_sized_like_the_outgoing_chunk(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[out])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "unequal_sizes")
def buffer_is_always_float32(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty(len(chunks[into]))
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "no_all_gather")
def rebinds_the_chunk_in_the_second_half(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into] = incoming


@wrong("ring_all_reduce", "adds_in_all_gather")
def adds_in_both_halves(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        chunks[into].add_(incoming)


@wrong("ring_all_reduce", "spreads_unsummed")
def second_half_restarts_from_own_chunk(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out = (rank - step % (n - 1)) % n
        into = (out - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "drops_remainder")
def drops_the_remainder(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    width = tensor.numel() // n
    chunks = [tensor.view(-1)[i * width : (i + 1) * width] for i in range(n)]
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "waits_too_late")
def adds_before_waiting(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)
        request.wait()


@wrong("ring_all_reduce", "never_waits")
def drops_the_send_request(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        dist.isend(chunks[out], (rank + 1) % n)
        dist.recv(incoming, (rank - 1) % n)
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "unequal_sizes")
def skips_the_step_when_its_own_chunk_is_empty(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.view(-1).tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        if chunks[out].numel() == 0:
            continue
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)


@wrong("ring_all_reduce", "unchanged")
def returns_a_summed_copy(tensor):
    rank, n = dist.get_rank(), dist.get_world_size()
    chunks = list(tensor.flatten().clone().tensor_split(n))
    for step in range(2 * (n - 1)):
        out, into = (rank - step) % n, (rank - step - 1) % n
        incoming = torch.empty_like(chunks[into])
        request = dist.irecv(incoming, (rank - 1) % n)
        dist.send(chunks[out], (rank + 1) % n)
        request.wait()
        if step < n - 1:
            chunks[into].add_(incoming)
        else:
            chunks[into].copy_(incoming)
    return torch.cat(chunks).view_as(tensor)


@wrong("ring_all_reduce", "barred")
def only_a_barrier(tensor):
    dist.barrier()
