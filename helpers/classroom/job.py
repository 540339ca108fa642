"""What the parent of a grading run hands to its child."""

import json
from dataclasses import dataclass
from multiprocessing.connection import Connection

from helpers.classroom.submission import Submission
from helpers.sandbox import Sandbox

Place = tuple[int, int]
"""A cell's number, and a statement's line in it."""


@dataclass(frozen=True)
class Job:
    submission: Submission
    exercises: list[str]
    left_out: set[Place]
    definitions_only: bool
    threads: int | None
    sandbox: Sandbox
    of_starters: bool = False
    """Judge the code that the lab starts from, in place of a submission."""


def send(pipe: Connection, kind: str, value: object = None) -> None:
    """As JSON, since the parent would run whatever a pickle from this process told it to."""
    pipe.send_bytes(json.dumps([kind, value]).encode())
