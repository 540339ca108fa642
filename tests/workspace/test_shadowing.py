import pytest

from helpers import capabilities
from helpers.workspace.shadowing import shadowing_warnings
from tests.conftest import ROOT


@pytest.mark.parametrize(
    "file", ["helpers.py", "labs/torch.py", "notebooks/random.py", "labs/helpers/__init__.py"]
)
def test_a_file_that_hides_a_library_is_named_and_not_run(learner, course, monkeypatch, file):
    course("sync", learner)
    for name in (file, "labs/my_helpers.py"):
        (learner / name).parent.mkdir(exist_ok=True)
        (learner / name).write_text("raise SystemExit('run')")
    (warning,) = shadowing_warnings(learner)
    assert str(learner / file.removesuffix("/__init__.py")) in warning

    monkeypatch.setattr(
        capabilities, "TRIALS", [t for t in capabilities.TRIALS if t[0] == "Your files' names"]
    )
    (found,) = capabilities.survey()
    assert not found.works and found.detail in warning

    launched = []
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("subprocess.Popen", lambda command, **_: launched.append(command) or Ended())
    assert warning in course("start", learner).stderr and "-P" in launched[0]


class Ended:
    def wait(self):
        return 0


def test_the_courses_own_package_hides_nothing():
    assert shadowing_warnings(ROOT) == []
