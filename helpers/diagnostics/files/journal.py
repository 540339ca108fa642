"""What a run has done to files. Its processes share that through a file, to which each of them appends."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

Event = Literal["created", "copied", "removed", "remade", "linked"]


class Journal:
    def __init__(self, file: Path) -> None:
        self.file, self._read_up_to = file, 0
        self.created: dict[Path, None] = {}
        self.copied: set[Path] = set()
        self.removed: set[Path] = set()
        """Old files and folders that the run believes it has removed, with all the old ones in them."""
        self.remade: set[Path] = set()
        """Folders and links among those, which it believes it has made again."""
        self.links: dict[Path, str] = {}
        """Where such a link now leads."""

    def record(self, event: Event, path: Path, target: str = "") -> None:
        with open(self.file, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps([event, str(path), target]).encode() + b"\n")
        self.catch_up()

    def catch_up(self) -> None:
        start = self._read_up_to
        with suppress(FileNotFoundError):
            if os.stat(self.file).st_size > start:
                with open(self.file, "rb") as file:
                    file.seek(start)
                    *whole_lines, _ = file.read().split(b"\n")
                for line in whole_lines:
                    with suppress(ValueError):  # On Windows, two appends at once can overlap.
                        event, path, target = json.loads(line)
                        self._apply(event, Path(path), target)
                self._read_up_to = start + sum(len(line) + 1 for line in whole_lines)

    def _apply(self, event: Event, path: Path, target: str) -> None:
        if event == "created":
            self.created[path] = None
        elif event == "copied":
            self.copied.add(path)
        elif event == "removed":
            self.removed.add(path)
            self.remade = {each for each in list(self.remade) if not each.is_relative_to(path)}
            self.links = {link: to for link, to in list(self.links.items()) if link in self.remade}
        else:
            self.remade.add(path)
            if event == "linked":
                self.links[path] = target
