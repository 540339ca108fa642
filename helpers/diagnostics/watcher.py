"""One diagnosis: it installs the observers, lets the rules listen, and writes the report."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from helpers.device.eager import forced_eager
from helpers.diagnostics import gaps
from helpers.diagnostics.defaults import PATIENCE, STEPS
from helpers.diagnostics.files.overlay import new_scratch
from helpers.diagnostics.files.protection import Protection
from helpers.diagnostics.observing.calls import Calls
from helpers.diagnostics.observing.gradients import Gradients
from helpers.diagnostics.observing.limits import Limits, Stop
from helpers.diagnostics.observing.loaders import Loaders
from helpers.diagnostics.observing.models import Models
from helpers.diagnostics.observing.optimizers import Optimizers
from helpers.diagnostics.observing.run import Run, Unobserved
from helpers.diagnostics.report import Finding, Report, counted
from helpers.diagnostics.rules import RULES
from helpers.execution.tracebacks import summarize

MOST_FINDINGS_OF_A_RULE = 3


class Watcher:
    is_any_on = False

    def __init__(
        self,
        steps: int,
        patience: float,
        protection: Protection,
        if_ignored: Callable[[], None] | None = None,
    ) -> None:
        if steps < 1 or not patience > 0:
            raise ValueError(f"`steps` and `patience` must be positive, but they are {steps} and {patience}.")
        self.run = Run()
        self.limits = Limits(self.run, steps, patience, if_ignored)
        self.protection = protection
        self.rules = [rule(self.run) for rule in RULES]
        self.error: BaseException | None = None
        for rule in self.rules:
            self.run.listen(rule)

    @contextmanager
    def watching(self, adopt_existing: bool = False) -> Iterator[None]:
        """Lets every exception through but its own."""
        if Watcher.is_any_on:
            raise RuntimeError(
                "This code is being diagnosed already: one `diagnose` cannot run inside another."
            )
        gradients = Gradients(self.run)
        calls = Calls(self.run, gradients, self.limits.before_training)
        loaders = Loaders(self.run, calls)
        models = Models(self.run, calls, loaders, self.limits.after_forward)
        optimizers = Optimizers(self.run, calls, gradients, self.limits.before_training)
        with ExitStack() as undo:
            Watcher.is_any_on = True
            undo.callback(setattr, Watcher, "is_any_on", False)
            undo.enter_context(forced_eager())
            warnings.filterwarnings("ignore", "Using `torch.compile\\(module\\)` when there are global hooks")
            if adopt_existing:
                optimizers.adopt_existing()
            undo.enter_context(self.protection.installed())
            gaps.watch_for_gaps(self.run, undo)
            for observer in (loaders, models, optimizers, self.limits):
                observer.install(undo)
            calls.switch_on()
            undo.callback(calls.switch_off)
            try:
                yield
                self.run.ending = "stopped" if self.limits.reason else "finished"
            except Stop:
                pass
            except KeyboardInterrupt:
                if not self.limits.reason:  # Otherwise it came from the limit on waiting.
                    self.limits.reason = "by an interrupt"
                    raise
            except BaseException as error:
                is_success = isinstance(error, SystemExit) and not error.code
                self.run.ending = "stopped" if self.limits.reason else "finished" if is_success else "crashed"
                self.error = error if self.run.ending == "crashed" else None
                raise

    def report(self) -> Report:
        findings = list[Finding]()
        not_observed = gaps.of_the_run(self.run, self.protection.programs)
        for rule in self.rules:
            with Unobserved(self.run, rule.id):
                by_line: dict[tuple[str, int], Finding] = {}
                for finding in sorted(rule.findings(), key=lambda finding: not finding.certain):
                    by_line.setdefault((finding.file, finding.line), finding)
                findings += list(by_line.values())[:MOST_FINDINGS_OF_A_RULE]
                not_observed += rule.gaps()
        report = Report(
            findings=sorted(findings, key=lambda finding: not finding.certain),
            steps=self.run.steps,
            ending=self.run.ending,
            summary=self._summary(),
            not_observed=[*not_observed, *self.run.gaps, gaps.ALWAYS],
            traceback=_traceback_of(self.error) if self.error else None,
        )
        report.add_files(self.protection.overlay)
        return report

    def _summary(self) -> str:
        steps = counted(self.run.steps, "optimizer step")
        if self.error:
            return (
                f"The run crashed after {steps}, with {summarize(self.error).splitlines()[0].rstrip('.:')}."
            )
        summary = f"Watched {steps}, " + (
            "to the end of the run."
            if self.run.ending == "finished"
            else f"and stopped the run {self.limits.reason}."
        )
        if self.run.steps:
            return summary
        if gaps.OTHER_PROCESSES in self.run.gaps:
            return f"{summary} It never trained in this process, and the others were not watched."
        return f"{summary} It never trained: no step changed a parameter."


def _traceback_of(error: BaseException) -> str:
    """As it would be without the tool."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        f for f in shown.stack if not f.filename.startswith((str(Path(__file__).parent), "<frozen runpy"))
    ]
    return "".join(shown.format())


@contextmanager
def diagnose(
    steps: int = STEPS, patience: float = PATIENCE, trust_programs: bool = False
) -> Iterator[Report]:
    """Watch the training in a `with` block. At its end, fill in the report of silent bugs, and print it.

    The block is stopped after `steps` optimizer steps, or after `patience` seconds without one. With
    `trust_programs`, other programs that it starts are free to change your files.
    """
    watcher, report = Watcher(steps, patience, Protection(new_scratch(), trust_programs)), Report()
    try:
        with watcher.watching(adopt_existing=True):
            yield report
    finally:
        vars(report).update(vars(watcher.report()))
        watcher.protection.overlay.close()
        print(report)
