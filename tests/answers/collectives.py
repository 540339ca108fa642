import math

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


@right("gather_uneven")
def pad_gather_and_trim(rows):
    n = dist.get_world_size()
    counts = [torch.zeros(1, dtype=torch.long) for _ in range(n)]
    dist.all_gather(counts, torch.tensor([len(rows)]))
    counts = [int(count) for count in counts]
    padded = rows.new_zeros(max(counts), rows.shape[1])
    padded[: len(rows)] = rows
    pieces = [torch.empty_like(padded) for _ in range(n)]
    dist.all_gather(pieces, padded)
    return torch.cat([piece[:count] for piece, count in zip(pieces, counts)])


@right("gather_uneven")
def each_rank_broadcasts_in_turn(rows):
    pieces = []
    for source in range(dist.get_world_size()):
        count = torch.tensor(len(rows))
        dist.broadcast(count, source)
        piece = rows.contiguous() if source == dist.get_rank() else rows.new_empty(int(count), rows.shape[1])
        dist.broadcast(piece, source)
        pieces.append(piece)
    return torch.cat(pieces)


@wrong("gather_uneven", "unequal_rows")
def gathers_into_buffers_of_unequal_sizes(rows):
    counts = [torch.zeros(1, dtype=torch.long) for _ in range(dist.get_world_size())]
    dist.all_gather(counts, torch.tensor([len(rows)]))
    pieces = [rows.new_empty(int(count), rows.shape[1]) for count in counts]
    dist.all_gather(pieces, rows)
    return torch.cat(pieces)


@wrong("gather_uneven", "loses_values")
def trims_by_dropping_rows_of_zeros(rows):
    longest = torch.tensor(len(rows))
    dist.all_reduce(longest, op=dist.ReduceOp.MAX)
    padded = rows.new_zeros(int(longest), rows.shape[1])
    padded[: len(rows)] = rows
    pieces = [torch.empty_like(padded) for _ in range(dist.get_world_size())]
    dist.all_gather(pieces, padded)
    joined = torch.cat(pieces)
    return joined[(joined != 0).any(1)]


@right("tree_broadcast")
def holders_double_each_round(tensor, root=0):
    n = dist.get_world_size()
    me, have = (dist.get_rank() - root) % n, 1
    while have < n:
        if me < have and me + have < n:
            dist.send(tensor, (me + have + root) % n)
        elif have <= me < 2 * have:
            dist.recv(tensor, (me - have + root) % n)
        have *= 2


@right("tree_broadcast")
def halve_the_list_of_ranks(tensor, root=0):
    rank, requests = dist.get_rank(), []
    team = [root] + [other for other in range(dist.get_world_size()) if other != root]
    while len(team) > 1:
        near, far = team[: len(team) // 2], team[len(team) // 2 :]
        if rank == near[0]:
            requests.append(dist.isend(tensor, far[0]))
        elif rank == far[0]:
            dist.recv(tensor, near[0])
        team = near if rank in near else far
    for request in requests:
        request.wait()


@wrong("tree_broadcast", "too_many_rounds")
def binary_heap_takes_too_many_rounds(tensor, root=0):
    n = dist.get_world_size()
    me = (dist.get_rank() - root) % n
    if me:
        dist.recv(tensor, ((me - 1) // 2 + root) % n)
    for child in (2 * me + 1, 2 * me + 2):
        if child < n:
            dist.send(tensor, (child + root) % n)


@wrong("tree_broadcast", "three_ranks")
def rounds_the_logarithm_down(tensor, root=0):
    n = dist.get_world_size()
    me = (dist.get_rank() - root) % n
    for step in range(n.bit_length() - 1):
        have = 2**step
        if me < have and me + have < n:
            dist.send(tensor, (me + have + root) % n)
        elif have <= me < 2 * have:
            dist.recv(tensor, (me - have + root) % n)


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


@right("predicted_traffic")
def worked_from_the_formulas():
    return {
        "ring, 5 ranks: messages sent by each rank": 8,
        "ring, 5 ranks: bytes sent by each rank": 7680,
        "ring, 2 ranks: bytes sent by each rank": 4800,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 19200,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 64,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 166,
    }


@wrong("predicted_traffic", "ring_bytes")
def counts_elements_as_bytes():
    return {
        "ring, 5 ranks: messages sent by each rank": 8,
        "ring, 5 ranks: bytes sent by each rank": 1920,
        "ring, 2 ranks: bytes sent by each rank": 1200,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 4800,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 64,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 162,
    }


@wrong("predicted_traffic", "ring_messages")
def counts_only_the_reduce_scatter():
    return {
        "ring, 5 ranks: messages sent by each rank": 4,
        "ring, 5 ranks: bytes sent by each rank": 3840,
        "ring, 2 ranks: bytes sent by each rank": 2400,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 19200,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 32,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 83,
    }


@wrong("ring_all_reduce", "barred")
def only_a_barrier(tensor):
    dist.barrier()


@wrong("gather_uneven", "any_value")
def pads_with_nan(rows):
    world_size = dist.get_world_size()
    counts = [torch.tensor([0]) for _ in range(world_size)]
    dist.all_gather(counts, torch.tensor([len(rows)]))
    padded = rows.new_zeros(max(int(count) for count in counts), rows.shape[1])
    if rows.is_floating_point():
        padded.fill_(torch.nan)
    padded[: len(rows)] = rows
    pieces = [torch.empty_like(padded) for _ in range(world_size)]
    dist.all_gather(pieces, padded)
    return torch.cat(
        [
            piece[~piece.isnan().any(1)] if rows.is_floating_point() else piece[:count]
            for piece, count in zip(pieces, counts, strict=True)
        ]
    )


@wrong("gather_uneven", "any_value")
def squeezes_the_result(rows):
    world_size = dist.get_world_size()
    counts = [torch.tensor([0]) for _ in range(world_size)]
    dist.all_gather(counts, torch.tensor([len(rows)]))
    padded = rows.new_zeros(max(int(count) for count in counts), rows.shape[1])
    padded[: len(rows)] = rows
    pieces = [torch.empty_like(padded) for _ in range(world_size)]
    dist.all_gather(pieces, padded)
    return torch.cat([piece[:count] for piece, count in zip(pieces, counts, strict=True)]).squeeze()


@wrong("tree_broadcast", "five_ranks")
def rounds_the_logarithm(tensor, root=0):
    world_size = dist.get_world_size()
    place = (dist.get_rank() - root) % world_size
    holders = 1
    while holders < 2 ** round(math.log2(world_size)):
        if place < holders and place + holders < world_size:
            dist.send(tensor, (root + place + holders) % world_size)
        elif holders <= place < 2 * holders:
            dist.recv(tensor, (root + place - holders) % world_size)
        holders *= 2
