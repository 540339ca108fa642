"""The `course` command. Commands import what they need, so that the quick ones never load torch."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from helpers import records, workspace
from helpers.curriculum import START_HERE, UnknownLabError, find_lab

app = typer.Typer(
    help="Strides to Shards: a PyTorch course.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Lab = Annotated[str | None, typer.Option(metavar="NN", help="The lab's number.")]
Private = Annotated[Path | None, typer.Option(metavar="FILE", help="A Python file of your own exercises.")]
AllowRead = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="A further file or folder that the code may read.")
]
BAD_INPUT = 2
SWITCHES = ("--no-browser", "--allow-root", "--debug")


@contextmanager
def _reported(*errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except expected as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from error


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def start(context: typer.Context) -> None:
    """Sync a workspace and open JupyterLab there: course start [DIR] [JupyterLab's flags]."""
    flags = list(context.args)
    # A bare word is the folder, unless it is the value of the flag before it, as in `--port 9000`.
    is_free = [True, *(not flag.startswith("-") or "=" in flag or flag in SWITCHES for flag in flags)]
    at = next((i for i, word in enumerate(flags) if is_free[i] and not word.startswith("-")), None)
    folder = workspace.default_workspace() if at is None else Path(flags.pop(at))
    folder = folder.expanduser().resolve()
    sync(folder)
    # Settings that the learner's own flags may override. JupyterLab's token is on by default.
    defaults = {
        "--ip": "127.0.0.1",
        "--ServerApp.root_dir": str(folder),
        "--LabApp.default_url": f"/lab/tree/notebooks/{START_HERE.filename}",
    }
    given = {flag.partition("=")[0].replace("--ServerApp.ip", "--ip") for flag in flags}
    settings = [f"{key}={value}" for key, value in defaults.items() if key not in given]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in given:
        settings.append("--allow-root")
    # So that a stale "python3" kernelspec of the user's does not start another environment.
    environment = {"JUPYTER_PREFER_ENV_PATH": "1", **os.environ}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *settings, *flags], cwd=folder, env=environment
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches JupyterLab, which asks before it stops.
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    raise typer.Exit(server.wait())


@app.command()
def sync(directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None) -> None:
    """Create or update a workspace. A cell that you changed or added is never overwritten."""
    folder = (directory or workspace.default_workspace()).expanduser()
    with _reported(workspace.WorkspaceError):
        report = workspace.sync(folder)
    updated = len(report.updated) + len(report.backups)
    typer.echo(f"Workspace {folder}: {len(report.added)} added, {updated} updated.")
    for name in report.updated:
        typer.echo(f"  updated {name}")
    if report.replaced:
        typer.echo(f"  The versions that were delivered before are in {folder / workspace.REPLACED}")
    for name, merge in report.merged.items():
        backup = report.backups.get(name)
        typer.echo(f"  merged {name}" + (f", after a backup to {backup}" if backup else ""))
        for change in ("updated", "added", "removed"):
            for cell in getattr(merge, change):
                typer.echo(f"    {change}: {cell}")
        for cell in merge.conflicts:
            typer.echo(f"    changed on both sides, and yours stays: {cell}")
        if merge.conflicts:
            typer.echo(f"    The course's version is {folder / workspace.STATE / 'delivered' / name}")
    for name in report.kept:
        advice = "To get the course's version, rename yours and sync again."
        typer.echo(f"  kept your {name} unmerged, since {report.reasons[name]}. {advice}")


@app.command()
def reset(
    lab: Annotated[str, typer.Argument(metavar="NN")],
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
) -> None:
    """Start a lab afresh. Your version goes to backups/, and your progress stays."""
    with _reported(workspace.WorkspaceError, UnknownLabError):
        chapter = find_lab(lab)
        backup = workspace.reset((directory or workspace.default_workspace()).expanduser(), chapter)
    typer.echo(f"labs/{chapter.filename} is fresh." + (f" Your version is now {backup}" if backup else ""))


@app.command()
def check(
    file: Path,
    as_json: AsJson = False,
    lab: Lab = None,
    exercises: Private = None,
    allow_read: AllowRead = None,
) -> None:
    """Grade one lab in a clean process. Exits with 0 only if every exercise passes."""
    from helpers.classroom.assignment import AssignmentError, make_assignment
    from helpers.classroom.limits import Limits
    from helpers.classroom.preparation import sandbox_for
    from helpers.classroom.runner import grade_submission
    from helpers.classroom.submission import SubmissionError, read_submission

    with _reported(SubmissionError, UnknownLabError, AssignmentError):
        assignment = make_assignment(find_lab(lab) if lab else None, exercises) if lab or exercises else None
        submission = read_submission(file, assignment)
        sandbox = sandbox_for(submission.assignment, allow_read or [])
        report = grade_submission(submission, sandbox, Limits())
    if not sandbox.confines:
        typer.echo("This system cannot confine the code, so it ran with access to your files.", err=True)
    folder = file.resolve().parent
    if not exercises and folder.name == "labs" and workspace.enclosing(folder) and not records.switched_off():
        try:
            for name, result in report.results.items():
                records.record(records.location(folder), name, result.status)
        except records.RecordsError as error:
            report.notes.append(f"These results were not saved: {error}.")
    total = f"{report.score} of {len(report.results)} exercises passed."
    text = "\n\n".join([*map(report.feedback, report.results), *report.notes, total])
    typer.echo(json.dumps(report.as_json(), indent=1) if as_json else text)
    raise typer.Exit(0 if report.passed else 1)


@app.command()
def grade(
    path: Annotated[Path | None, typer.Argument(help="A folder or a zip of submissions.")] = None,
    lab: Lab = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = Path("grades"),
    exercises: Private = None,
    partial_credit: Annotated[
        bool, typer.Option("--partial-credit", help="Score the share of cases.")
    ] = False,
    gradebook: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV from Canvas or Moodle.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The gradebook's column to fill.")] = None,
    gradescope: Annotated[Path | None, typer.Option(metavar="ZIP", help="Write an autograder.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Submissions to grade at once.")] = None,
    cell_seconds: Annotated[float, typer.Option(min=0.1, help="The time limit on a cell.")] = 30.0,
    exercise_seconds: Annotated[float | None, typer.Option(min=0.1, help="The same, on an exercise.")] = None,
    memory_mb: Annotated[int, typer.Option(min=512, help="The limit on a submission's memory.")] = 4096,
    output_mb: Annotated[int, typer.Option(min=1, help="Output beyond this is discarded.")] = 1,
    allow_read: AllowRead = None,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="For a container or a virtual machine with nothing of yours.")
    ] = False,
) -> None:
    """Grade a class. Each submission runs confined to a scratch folder, with no network."""
    if not (lab or exercises):
        raise typer.BadParameter("Say what to grade, with --lab NN or --exercises FILE.")
    if not (path or gradescope):
        raise typer.BadParameter("Name a folder or a zip of submissions.")
    if column and not gradebook:
        raise typer.BadParameter("--column needs --gradebook.")
    from helpers.classroom.assignment import AssignmentError, make_assignment
    from helpers.classroom.command import grade_and_report
    from helpers.classroom.gradebook import GradebookError
    from helpers.classroom.limits import Limits
    from helpers.classroom.submission import SubmissionError

    with _reported(SubmissionError, UnknownLabError, AssignmentError, GradebookError, ImportError):
        assignment = make_assignment(find_lab(lab) if lab else None, exercises)
        limits = Limits(cell_seconds, exercise_seconds, memory_mb, output_mb)
        if gradescope:
            from helpers.classroom.gradescope import write_autograder

            write_autograder(gradescope, assignment, limits, partial_credit)
            typer.echo(f"Wrote {gradescope}. In Gradescope, give its container at least 2 GB of memory.")
        if path:
            grade_and_report(
                path,
                assignment,
                out,
                limits=limits,
                partial_credit=partial_credit,
                jobs=jobs,
                gradebook=gradebook,
                column=column,
                allow_read=allow_read or [],
                confined=not unconfined,
            )


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show your progress, and what to do next."""
    from helpers.course_map import CourseMap

    course_map = CourseMap(*records.statuses(records.location()))
    typer.echo(json.dumps(course_map.as_json(), indent=1) if as_json else repr(course_map))
    if as_json and course_map.problem:
        typer.echo(course_map.problem, err=True)


@app.command()
def doctor() -> None:
    """Try each thing that the course uses, and say how to fix what is missing."""
    from rich.console import Console
    from rich.markup import escape
    from rich.table import Table

    from helpers.capabilities import survey

    table, capabilities = Table("Capability", "Works", "Detail", box=None), list(survey(import_tools=True))
    for found in capabilities:
        verdict = "[green]yes[/]" if found.works else "[yellow]no[/]"
        table.add_row(found.name, verdict, escape(". ".join(filter(None, [found.detail, found.fix]))))
    Console().print(table)
    raise typer.Exit(any(found.essential and not found.works for found in capabilities))


@app.command()
def build(
    only_check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if a file is stale.")
    ] = False,
    rerun: Annotated[
        list[int] | None, typer.Option(metavar="NN", help="Run this chapter even if fresh.")
    ] = None,
) -> None:
    """For authors: copy references into solutions, generate labs, and run what changed."""
    from helpers.authoring import BuildError, run_and_save, stale_notebooks

    root, stale = workspace.material(), False
    with _reported(BuildError):
        if not (root / "pyproject.toml").exists():
            raise BuildError(
                "`course build` works on a checkout of the course, installed with `pip install -e .`"
            )
        for path, notebook in stale_notebooks(root, set(rerun or ())):
            typer.echo(f"{'stale' if only_check else 'running'}: {path.relative_to(root).as_posix()}")
            stale = True
            if not only_check:
                run_and_save(path, notebook)
    typer.echo(
        "Run `course build` to update these." if stale and only_check else "All notebooks are up to date."
    )
    raise typer.Exit(stale and only_check)


def main() -> None:
    # A Windows console, or a pipe, may not be able to encode the marks on the map.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    app(prog_name="course")
