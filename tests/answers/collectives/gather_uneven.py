import torch
import torch.distributed as dist

from tests.answers import wrong
from tests.answers.variants import PASSES, edited


@wrong("gather_uneven", "cpu_only")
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


@wrong("gather_uneven", "cpu_only")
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


edited(
    "gather_uneven", PASSES, each_rank_broadcasts_in_turn, ("(len(rows))", "(len(rows), device=rows.device)")
)
