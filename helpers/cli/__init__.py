"""The `course` command, with a module for each audience.

May import any package, and none imports it. A command imports what it needs inside its function, so that the
quick ones never load torch.
"""

import sys

import typer

from helpers.cli import author, instructor, learner

app = typer.Typer(
    help="Strides to Shards: a PyTorch course.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for audience in (learner, instructor, author):
    app.add_typer(audience.commands)


def main() -> None:
    # A Windows console, or a pipe, may lack the letters of a name. Its code points still tell it from others.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="course")
