"""The commands for the course's authors."""

from typing import Annotated

import typer

from helpers.cli.options import reported
from helpers.curriculum import material

commands = typer.Typer()


@commands.command(rich_help_panel="For authors")
def build(
    only_check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if a file is stale.")
    ] = False,
    rerun: Annotated[
        list[int] | None, typer.Option(metavar="NN", help="Run this chapter even if fresh.")
    ] = None,
) -> None:
    """Copy references into solutions, generate labs, and run what changed."""
    from helpers.authoring.build import BuildError, renew_colab_cells, run_and_save, stale_notebooks

    root, stale = material(), False
    with reported(BuildError):
        if not (root / "pyproject.toml").exists():
            raise BuildError(
                "`course build` works on a checkout of the course, installed with `pip install -e .`"
            )
        if not only_check:
            renew_colab_cells(root)
        for path, notebook in stale_notebooks(root, set(rerun or ())):
            typer.echo(f"{'stale' if only_check else 'running'}: {path.relative_to(root).as_posix()}")
            stale = True
            if not only_check:
                run_and_save(path, notebook)
    typer.echo(
        "Run `course build` to update these." if stale and only_check else "All notebooks are up to date."
    )
    raise typer.Exit(stale and only_check)
