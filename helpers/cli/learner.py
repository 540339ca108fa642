"""The commands for learners."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from helpers.cli.options import AllowRead, AsJson, AssignmentFile, Lab, Private, reported, settings_from
from helpers.curriculum import UnknownLabError, find_lab
from helpers.diagnostics.defaults import PATIENCE, STEPS
from helpers.workspace import delivery, home, jupyter, passed_answers, progress_file, recording
from helpers.workspace.answer_source import source_among
from helpers.workspace.course_map import CourseMap
from helpers.workspace.shadowing import shadowing_warnings
from helpers.workspace.standing import read_standing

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
    server = jupyter.launch(folder, flags)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches JupyterLab, which asks before it stops.
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    raise typer.Exit(server.wait())


@commands.command()
def sync(directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None) -> None:
    """Create or update a workspace. A cell that you changed or added is never overwritten."""
    folder = (directory or delivery.default_workspace()).expanduser()
    with reported(delivery.WorkspaceError):
        report = delivery.sync(folder)
        home.refresh(folder)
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
    assignment_file: AssignmentFile = None,
    allow_read: AllowRead = None,
) -> None:
    """Grade one lab in a clean process. Exits with 0 only if every exercise passes."""
    from helpers.classroom.assignment import make_assignment
    from helpers.classroom.assignment_file import AssignmentError
    from helpers.classroom.limits import Limits
    from helpers.classroom.preparation import sandbox_for
    from helpers.classroom.runner import grade_submission
    from helpers.classroom.submission import SubmissionError, read_submission

    with reported(SubmissionError, UnknownLabError, AssignmentError):
        is_named = lab or exercises or assignment_file
        assignment = make_assignment(settings_from(lab, exercises, assignment_file)) if is_named else None
        submission = read_submission(file, assignment)
        sandbox = sandbox_for(submission.assignment, allow_read or [])
        report = grade_submission(submission, sandbox, Limits())
    if not sandbox.confines:
        typer.echo("This system cannot confine the code, so it ran with access to your files.", err=True)
    folder = file.resolve().parent
    if (
        not submission.assignment.private_names
        and folder.name == "labs"
        and delivery.enclosing(folder)
        and not progress_file.switched_off()
    ):
        code = [*(cell.source for cell in submission.cells), *submission.modules.values()]
        try:
            for name, result in report.results.items():
                source = source_among(code, name)
                report.notes.extend(
                    recording.record(progress_file.location(folder), name, result.status, source)
                )
        except progress_file.ProgressError as error:
            report.notes.append(str(error))
    total = f"{report.score} of {len(report.results)} exercises passed."
    text = "\n\n".join([*map(report.feedback, report.results), *report.notes, total])
    typer.echo(json.dumps(report.as_json(), indent=1) if as_json else text)
    raise typer.Exit(0 if report.passed else 1)


@commands.command(context_settings={"allow_interspersed_args": False})
def diagnose(
    script: Path,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...")] = None,
    as_json: AsJson = False,
    steps: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stop after so many optimizer steps.")
    ] = STEPS,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="Stop after so long without a step.")
    ] = PATIENCE,
    trust_programs: Annotated[
        bool, typer.Option("--trust-programs", help="Let programs that the script starts change your files.")
    ] = False,
) -> None:
    """Run your own training script, and name its silent bugs. What follows SCRIPT goes to the script."""
    from helpers.diagnostics.command import ScriptError, diagnose_script

    with reported(ScriptError):
        report = diagnose_script(script, arguments or [], steps, patience, as_json, trust_programs)
    if report.traceback:
        typer.echo(report.traceback, err=True)
    typer.echo(json.dumps(report.as_json(), indent=1) if as_json else f"\n{report}")
    raise typer.Exit(report.exit_code)


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show your progress, and what to do next."""
    course_map = CourseMap(read_standing(progress_file.location()))
    typer.echo(
        json.dumps(course_map.as_json(), indent=1) if as_json else course_map.as_text(sys.stdout.encoding)
    )
    if as_json and course_map.standing.problem:
        typer.echo(course_map.standing.problem, err=True)


@commands.command()
def answer(
    exercise: str,
    version: Annotated[int | None, typer.Option(metavar="N", help="An earlier one, counted from 1.")] = None,
) -> None:
    """Print your own answer to an exercise, as it was when it last passed."""
    with reported(LookupError):
        source, heading = passed_answers.recall(progress_file.location().parent, exercise, version)
    typer.echo(f"# {heading}\n{source}")


@commands.command(context_settings={"ignore_unknown_options": True})
def search(
    words: list[str],
    as_json: AsJson = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most hits to show.")] = 5,
) -> None:
    """Find the section that teaches a term, an API, a symptom or an error message. `-` reads a pasted one."""
    from helpers import lookup

    with reported(lookup.QueryError):
        hits = lookup.search(sys.stdin.read() if words == ["-"] else " ".join(words), limit)
    typer.echo(json.dumps(hits.as_json(), indent=1) if as_json else repr(hits))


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
