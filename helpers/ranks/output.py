"""Relay what the ranks print, labelled, and in an order that does not depend on timing."""

import sys
from pathlib import Path

LINES_SHOWN = 2000


class Output:
    """Rank 0 is shown as it prints. The others follow, in order, when the run ends."""

    def __init__(self, scratch: Path, labelled: bool = True) -> None:
        self._labelled = labelled
        self._scratch = scratch
        self._read_up_to: dict[str, int] = {}
        self._shown: list[int] = []

    def add_rank(self) -> None:
        self._shown.append(0)

    def show_live(self) -> None:
        self._show(0, "out", whole_lines=True)

    def show_rest(self, *, stderr: bool) -> None:
        for stream in ("out", "err") if stderr else ("out",):
            for rank in range(len(self._shown)):
                self._show(rank, stream)

    def last_words(self, rank: int) -> list[str]:
        """An abort in C++ leaves its reason on stderr, and nowhere else."""
        lines = [line.strip() for line in self._take(rank, "err", whole_lines=False) if line.strip()]
        reasons = [line for line in lines if line.startswith(("what():", "Fatal Python error"))]
        return reasons or lines[-3:]

    def _show(self, rank: int, stream: str, whole_lines: bool = False) -> None:
        for line in self._take(rank, stream, whole_lines):
            self._shown[rank] += 1
            if self._shown[rank] <= LINES_SHOWN:
                text = line if self._shown[rank] < LINES_SHOWN else "(further output is not shown)"
                label = f"[rank {rank}] " if self._labelled else ""
                print(label + text, file=sys.stdout if stream == "out" else sys.stderr)

    def _take(self, rank: int, stream: str, whole_lines: bool) -> list[str]:
        path = self._scratch / f"{rank}.{stream}"
        if not path.exists():
            return []
        with path.open("rb") as file:
            start = file.seek(self._read_up_to.get(path.name, 0))
            fresh = file.read()
        if whole_lines:
            fresh = fresh[: fresh.rfind(b"\n") + 1]
        self._read_up_to[path.name] = start + len(fresh)
        return [line for line in fresh.decode(errors="replace").splitlines() if not line.startswith("[Gloo]")]
