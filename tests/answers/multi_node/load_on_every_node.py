import os
import time

import torch
import torch.distributed as dist

from tests.answers import right, wrong


@right("load_on_every_node")
def a_group_for_each_node(path, download):
    group, _ = dist.new_subgroups(int(os.environ["LOCAL_WORLD_SIZE"]))
    missing = not path.exists()
    dist.barrier(group)
    if missing and dist.get_rank(group) == dist.get_world_size(group) - 1:
        download(path)
    dist.barrier(group)
    return torch.load(path)


@wrong("load_on_every_node", "node_left_out")
def only_moves_the_barrier(path, download):
    if dist.get_rank() == 0 and not path.exists():
        download(path)
    dist.barrier()
    return torch.load(path)


@wrong("load_on_every_node", "reads_too_early")
def no_barrier(path, download):
    if os.environ["LOCAL_RANK"] == "0" and not path.exists():
        download(path)
    return torch.load(path)


@wrong("load_on_every_node", "downloads_again")
def always_downloads(path, download):
    if os.environ["LOCAL_RANK"] == "0":
        download(path)
    dist.barrier()
    return torch.load(path)


def local_rank():
    return int(os.environ["LOCAL_RANK"])


@right("load_on_every_node")
def load_turns(path, download):
    for r in range(dist.get_world_size()):
        if r == dist.get_rank() and (not path.exists()):
            download(path)
        dist.barrier()
    return torch.load(path)


@wrong("load_on_every_node", "reads_too_early")
def load_sleep(path, download):
    if local_rank() == 0 and (not path.exists()):
        download(path)
    time.sleep(1.5)
    return torch.load(path)


@right("load_on_every_node")
def downloads_by_keyword(path, download):
    if local_rank() == 0 and not path.exists():
        download(path=path)
    dist.barrier()
    return torch.load(path)


@right("load_on_every_node")
def load_on_a_multiple_of_the_nodes_size(path, download):
    if dist.get_rank() % int(os.environ["LOCAL_WORLD_SIZE"]) == 0 and not path.exists():
        download(path)
    dist.barrier()
    return torch.load(path)
