"""The count of host syncs and transfers."""

from dataclasses import dataclass, field


@dataclass
class Syncs:
    """For each host sync, the line that caused it. A copy that blocks is both a transfer and a sync."""

    lines: list[str] = field(default_factory=list)
    transfers: int = 0
    largest_to_host: int = 0
    """The most elements that one transfer brought to the host, other than for printing."""

    def __len__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        counted = [f"  {self.lines.count(line)} × {line}" for line in dict.fromkeys(self.lines)]
        return "\n".join([f"host syncs: {len(self)}, transfers: {self.transfers}", *counted])
