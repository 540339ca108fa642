import torch
import torch.distributed as dist

from tests.answers import right, wrong
from tests.answers.variants import edited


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


edited("ring_all_reduce", "too_few_chunks", one_loop_round_the_ring, ("(-1).tensor_split", "(-1).chunk"))
edited(
    "ring_all_reduce",
    "not_flattened",
    one_loop_round_the_ring,
    ("tensor.view(-1).tensor_split", "tensor.tensor_split"),
)
edited("ring_all_reduce", "unequal_sizes", one_loop_round_the_ring, ("(chunks[into])", "(chunks[out])"))
edited(
    "ring_all_reduce",
    "unequal_sizes",
    one_loop_round_the_ring,
    ("torch.empty_like(chunks[into])", "torch.empty(len(chunks[into]))"),
)
edited(
    "ring_all_reduce",
    "no_all_gather",
    one_loop_round_the_ring,
    ("chunks[into].copy_(incoming)", "chunks[into] = incoming"),
)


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


edited(
    "ring_all_reduce",
    "spreads_unsummed",
    one_loop_round_the_ring,
    (
        "out, into = (rank - step) % n, (rank - step - 1) % n",
        "out = (rank - step % (n - 1)) % n\n        into = (out - 1) % n",
    ),
)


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


edited(
    "ring_all_reduce",
    "waits_too_late",
    one_loop_round_the_ring,
    ("        request.wait()\n", ""),
    ("chunks[into].copy_(incoming)", "chunks[into].copy_(incoming)\n        request.wait()"),
)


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


edited(
    "ring_all_reduce",
    "unchanged",
    one_loop_round_the_ring,
    ("tensor.view(-1)", "tensor.flatten().clone()"),
    (
        "chunks[into].copy_(incoming)",
        "chunks[into].copy_(incoming)\n    return torch.cat(chunks).view_as(tensor)",
    ),
)


@wrong("ring_all_reduce", "barred")
def only_a_barrier(tensor):
    dist.barrier()
