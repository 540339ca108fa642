import math

import torch.distributed as dist

from tests.answers import right, wrong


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
