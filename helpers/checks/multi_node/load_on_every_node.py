import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from time import sleep
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.checks.multi_node.ranks import OUT_OF_STEP, RANK_SECONDS, from_every_rank
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.ranks.worker import shared_folder
from helpers.reference import multi_node as reference

load_on_every_node = Exercise(
    reference.load_on_every_node,
    seconds=RANK_SECONDS,
    hints=[
        "There are two faults. Do all ranks get the same answer from `path.exists()`? And whose disk can "
        "rank 0 write to?",
        "Every rank must reach the barrier, whatever it finds on its disk. And each node needs one rank of "
        "its own to do the downloading.",
        "If `LOCAL_RANK` is 0 and the file is missing, download it. Then, outside any `if`, a barrier. Then "
        "load. Environment variables are strings.",
    ],
)
DOWNLOAD_SECONDS = 0.12


@load_on_every_node.starter
def rank_zero_downloads(path: Path, download: Callable[[Path], None]) -> Tensor:
    if not path.exists():
        if dist.get_rank() == 0:
            download(path)
        dist.barrier()
    return torch.load(path)


def _write_whole(tensor: Tensor, path: Path) -> None:
    draft = path.with_name(f"{path.name}.{dist.get_rank()}")
    torch.save(tensor, draft)
    draft.replace(path)


def _hurried_sleep(seconds: float) -> None:
    """To an answer that sleeps and hopes, the download then seems to take very long. Polling still works."""
    is_the_answer = threading.current_thread() is threading.main_thread()
    sleep(min(seconds, DOWNLOAD_SECONDS / 10) if is_the_answer else seconds)


def _load_on_nodes(answer: Answer, draw: Draw, *cached: bool, late: bool = False) -> None:
    """One node for each entry of `cached`. With `late`, the last rank looks while a download is under way."""
    per_node = dist.get_world_size() // len(cached)
    node, local_rank = divmod(dist.get_rank(), per_node)
    path = Path(from_every_rank(tempfile.mkdtemp(dir=shared_folder()))[node * per_node], "data.pt")
    data, downloads = torch.arange(7.0), []

    def download(path: Path) -> None:
        downloads.append(node)
        _write_whole(data[:2], Path(path))
        sleep(DOWNLOAD_SECONDS)
        _write_whole(data, Path(path))

    if cached[node] and local_rank == 0:
        _write_whole(data, path)
    dist.barrier()
    if late and dist.get_rank() == dist.get_world_size() - 1:
        sleep(DOWNLOAD_SECONDS / 2)
    mistake, message = "out_of_step", OUT_OF_STEP
    if not all(cached):
        mistake = "barrier_for_some"
        message = (
            "This would hang: only some ranks reach a collective. They differ in their numbers, and also in "
            "what they find on disk, which depends on the node and on the moment."
        )
    place = {"LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": per_node, "GROUP_RANK": node}
    variables = {name: str(value) for name, value in place.items()}
    with mock.patch.dict(os.environ, variables), mock.patch("time.sleep", _hurried_sleep):
        loaded = in_lockstep(answer, mistake, message, path, download, errors=(FileNotFoundError,))
    made = [number for theirs in from_every_rank(downloads) for number in theirs]
    counts = [made.count(number) for number in range(len(cached))]
    seen = f"had the file, by node: {list(cached)}; downloads: {counts}"
    needless = any(count for count, had in zip(counts, cached, strict=True) if had)
    require(not needless, "downloads_again", "A node that has the file downloads it again.", seen)
    message = "Several ranks of one node download the file, and so write over each other."
    require(max(counts) <= 1, "downloads_twice", message, seen)
    message = (
        "A node that lacks the file never downloads it. Each node needs a rank of its own for that. If you "
        "use `LOCAL_RANK`, remember that it is a string."
    )
    require(sum(counts) == cached.count(False), "node_left_out", message, seen)
    require(path.exists(), "not_kept", "The file should be at `path` afterwards, for the next run.")
    message = "Your function returns None. Every rank should return the tensor."
    require(loaded is not None, "no_return", message)
    message = (
        "A rank reads the file before its download has finished. A file can exist, and not yet be whole."
    )
    too_early = isinstance(loaded, str) or (isinstance(loaded, Tensor) and torch.equal(loaded, data[:2]))
    require(not too_early, "reads_too_early", message)


add_case = load_on_every_node.cases_run_by(_load_on_nodes, ranks=4)
add_case("two nodes that both have the file", True, True)
add_case("two nodes, and only the first has the file", True, False)
add_case("four nodes, of which two have the file", False, False, True, True)
add_case("one node without the file, and a rank that comes late", False, late=True)
