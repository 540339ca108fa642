"""The commands for learners."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from helpers.cli.options import AllowRead, AsJson, Lab, Private, reported
from helpers.curriculum import START_HERE, UnknownLabError, find_lab
from helpers.workspace import delivery, progress_file
from helpers.workspace.shadowing import shadowing_warnings

commands = typer.Typer()
SWITCHES = ("--no-browser", "--allow-root", "--debug")


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def start(context: typer.Context) -> None:
    """Sync a workspace and open JupyterLab there: course start [DIR] [JupyterLab's flags]."""
    flags = list(context.args)
    # A bare word is the folder, unless it is the value of the flag before it, as in `--port 9000`.
    is_free = [True, *(not flag.startswith("-") or "=" in flag or flag in SWITCHES for flag in flags)]
    at = next((i for i, word in enumerate(flags) if is_free[i] and not word.startswith("-")), None)
    folder = delivery.default_workspace() if at is None else Path(flags.pop(at))
    folder = folder.expanduser().resolve()
    sync(folder)
    for warning in shadowing_warnings(folder):
        typer.echo(warning, err=True)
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
        [sys.executable, "-P", "-m", "jupyterlab", *settings, *flags], cwd=folder, env=environment
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches JupyterLab, which asks before it stops.
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    raise typer.Exit(server.wait())


@commands.command()
def sync(directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None) -> None:
    """Create or update a workspace. A cell that you changed or added is never overwritten."""
    folder = (directory or delivery.default_workspace()).expanduser()
    with reported(delivery.WorkspaceError):
        report = delivery.sync(folder)
    updated = len(report.updated) + len(report.backups)
    typer.echo(f"Workspace {folder}: {len(report.added)} added, {updated} updated.")
    for name in report.updated:
        typer.echo(f"  updated {name}")
    if report.replaced:
        typer.echo(f"  The versions that were delivered before are in {folder / delivery.REPLACED}")
    for name, merge in report.merged.items():
        backup = report.backups.get(name)
        typer.echo(f"  merged {name}" + (f", after a backup to {backup}" if backup else ""))
        for change in ("updated", "added", "removed"):
            for cell in getattr(merge, change):
                typer.echo(f"    {change}: {cell}")
        for cell in merge.conflicts:
            typer.echo(f"    changed on both sides, and yours stays: {cell}")
        if merge.conflicts:
            typer.echo(f"    The course's version is {folder / delivery.STATE / 'delivered' / name}")
    for name in report.kept:
        advice = "To get the course's version, rename yours and sync again."
        typer.echo(f"  kept your {name} unmerged, since {report.reasons[name]}. {advice}")


@commands.command()
def reset(
    lab: Annotated[str, typer.Argument(metavar="NN")],
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
) -> None:
    """Start a lab afresh. Your version goes to backups/, and your progress stays."""
    with reported(delivery.WorkspaceError, UnknownLabError):
        chapter = find_lab(lab)
        backup = delivery.reset((directory or delivery.default_workspace()).expanduser(), chapter)
    typer.echo(f"labs/{chapter.filename} is fresh." + (f" Your version is now {backup}" if backup else ""))


@commands.command()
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

    with reported(SubmissionError, UnknownLabError, AssignmentError):
        assignment = make_assignment(find_lab(lab) if lab else None, exercises) if lab or exercises else None
        submission = read_submission(file, assignment)
        sandbox = sandbox_for(submission.assignment, allow_read or [])
        report = grade_submission(submission, sandbox, Limits())
    if not sandbox.confines:
        typer.echo("This system cannot confine the code, so it ran with access to your files.", err=True)
    folder = file.resolve().parent
    if (
        not exercises
        and folder.name == "labs"
        and delivery.enclosing(folder)
        and not progress_file.switched_off()
    ):
        try:
            for name, result in report.results.items():
                progress_file.record(progress_file.location(folder), name, result.status)
        except progress_file.ProgressError as error:
            report.notes.append(f"These results were not saved: {error}.")
    total = f"{report.score} of {len(report.results)} exercises passed."
    text = "\n\n".join([*map(report.feedback, report.results), *report.notes, total])
    typer.echo(json.dumps(report.as_json(), indent=1) if as_json else text)
    raise typer.Exit(0 if report.passed else 1)


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show your progress, and what to do next."""
    from helpers.workspace.course_map import CourseMap

    course_map = CourseMap(*progress_file.statuses(progress_file.location()))
    typer.echo(
        json.dumps(course_map.as_json(), indent=1) if as_json else course_map.as_text(sys.stdout.encoding)
    )
    if as_json and course_map.problem:
        typer.echo(course_map.problem, err=True)


@commands.command()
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
