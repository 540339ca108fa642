"""The options that several commands take, and how each reports bad input."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Lab = Annotated[str | None, typer.Option(metavar="NN", help="The lab's number.")]
Private = Annotated[Path | None, typer.Option(metavar="FILE", help="A Python file of your own exercises.")]
AllowRead = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="A further file or folder that the code may read.")
]
BAD_INPUT = 2


@contextmanager
def reported(*errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except expected as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from error
