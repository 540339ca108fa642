"""Hand one check's ranks on to the next, in a new process group. nbval's checks still start their own."""

from contextlib import contextmanager, suppress
from unittest import mock

from helpers.grading.running import runner
from helpers.ranks import RankError


@contextmanager
def ranks_reused():
    idle = {}

    def take_over(self):
        for trusted in [*idle] if any(case.ranks for case in self._exercise.cases) else []:
            with suppress(RankError):
                (group := idle.pop(trusted)).regroup(1, patience=runner.PATIENCE_SECONDS)
                self._groups[trusted] = group
        return self

    def hand_on(self, *_):
        if self._exercise.isolated:
            return close(self)
        idle.update(self._groups)

    close = runner.CaseRunner.__exit__
    with mock.patch.multiple(runner.CaseRunner, __enter__=take_over, __exit__=hand_on):
        yield
    for group in idle.values():
        group.close()
