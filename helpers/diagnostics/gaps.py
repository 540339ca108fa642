"""What a run gave no chance to observe, so that silence is not taken for health."""

import os
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from helpers.diagnostics.files.programs import Programs, refusal
from helpers.diagnostics.observing.run import Run
from helpers.diagnostics.patching import Function, wrapped_everywhere, wrapped_method

TORCHRUN = "python -m helpers.ranks.torchrun" if os.name == "nt" else "torchrun"
MOST_REFUSALS = 3
ALWAYS = (
    "Whether the labels, the model and the hyperparameters suit the task. Only the listed kinds of "
    "bug are sought."
)
COMPILED = (
    "`torch.compile` was switched off, so the code ran eagerly. A fault of the compiled code would not show."
)
OTHER_PROCESSES = (
    "The run started other processes, and training there is not watched. To watch each rank, run "
    f"`{TORCHRUN} --nproc-per-node=2 -m helpers diagnose SCRIPT`."
)


def watch_for_gaps(run: Run, undo: ExitStack) -> None:
    def compile_(original: Function, *args: Any, **kwargs: Any) -> Any:
        run.gaps[COMPILED] = None
        return original(*args, **kwargs)

    def start(original: Function, process: Any) -> None:
        if getattr(getattr(process, "_target", None), "__name__", "") != "_worker_loop":
            run.gaps[OTHER_PROCESSES] = None
        original(process)

    undo.enter_context(wrapped_everywhere({torch.compile: compile_}))
    undo.enter_context(wrapped_method(BaseProcess, "start", start))


def of_the_run(run: Run, programs: Programs) -> list[str]:
    gaps = []
    if not run.steps:
        gaps.append("No training, so the rules on gradients, optimizers and batches had little to judge.")
    elif not run.sites:
        gaps.append(
            "No `nn.Module` was called, so the rules on modes, samples and leaks had nothing to judge."
        )
    elif not run.evaluations:
        gaps.append("No evaluation, so its mode, its graphs and leaks into it were not judged.")
    if run.steps and run.ending != "finished":
        early = "The second epoch, and all" if run.epochs == 1 else "All"
        gaps.append(f"{early} that would have come after step {run.steps:,}.")
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        gaps.append(f"The other ranks, and whether they agree with this one, rank {os.environ.get('RANK')}.")
    if programs.any_started:
        gaps.append("The run started another program, and training there is not watched.")
    return [*gaps, *map(refusal, list(programs.refused)[:MOST_REFUSALS])]
