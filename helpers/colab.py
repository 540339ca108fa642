"""Finish the install that a notebook's first cell begins on Colab, with no restart."""

import subprocess
import sys
import tempfile
from importlib import invalidate_caches
from importlib.metadata import distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers.tools import TOOLS

NOT_FOR_A_NOTEBOOK = {"jupyterlab", "nbclient", "py-landlock"}
BUILT_FOR_ANOTHER_TORCH = {"executorch"}
MAY_BE_UPDATED = {"torchao"}
"""Colab's is too old, and nothing has imported it. Every other package stays as it is."""
PROGRESS = (
    "The course is installed. Your progress lasts only as long as this runtime. To keep it, put a workspace "
    "on Google Drive: the course's docs/platforms.md says how."
)


def prepare(chapter: int) -> None:
    """Add what Colab lacks for this chapter."""
    installed = {
        canonicalize_name(each.name): each.version for each in reversed([*distributions()]) if each.name
    }
    declared = {canonicalize_name(r.name): r for r in map(Requirement, requires("strides-to-shards") or [])}
    lacking: dict[str, Requirement] = {
        name: requirement
        for name, requirement in declared.items()
        if name not in installed or (name in MAY_BE_UPDATED and installed[name] not in requirement.specifier)
    }
    kept = [f"{name}=={version}" for name, version in installed.items() if name not in lacking]
    essentials = [r for name, r in lacking.items() if not r.marker and name not in NOT_FOR_A_NOTEBOOK]
    if failure := _install(essentials, kept):
        raise RuntimeError(
            f"The course could not be installed. Delete this runtime, and try again.\n{failure}"
        )
    for tool in (tool for tool in TOOLS.values() if chapter in tool.chapters):
        wanted = [lacking[module] for module in tool.modules if module in lacking]
        if any(r.name in BUILT_FOR_ANOTHER_TORCH for r in wanted) or _install(wanted, kept):
            print(f"{tool.title} could not be installed beside Colab's packages. Its parts will be left out.")
    invalidate_caches()
    print(PROGRESS)


def _install(wanted: list[Requirement], kept: list[str]) -> str:
    """Gives pip's complaint, if it fails."""
    if not wanted:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        (constraints := Path(folder) / "kept.txt").write_text("\n".join(kept), encoding="utf-8")
        names = [f"{requirement.name}{requirement.specifier}" for requirement in wanted]
        command = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--constraint",
            str(constraints),
            *names,
        ]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return run.stderr if run.returncode else ""
