"""No program that a run starts changes an old file: it is supervised, or it is not started."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import diagnose
from helpers.diagnostics.files import supervisor
from helpers.diagnostics.files.protection import Protection

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a supervisor")
OVERWRITE = [sys.executable, "-c", "open('runs/best é.pt', 'w').write('new')"]
COMMANDS = [
    "echo new > 'runs/best é.pt'",
    "echo new >> runs/last.pt",
    "cd runs && cp last.pt best*",
    "cp -al runs linked && echo new > linked/last.pt",
    "mv runs/last.pt runs/best*",
    "mv runs/last.pt moved.pt && test -s moved.pt",
    "mv runs earlier && mkdir runs && echo new > runs/last.pt",
    "echo new > new.tmp && mv new.tmp runs/last.pt && test ! -e new.tmp",
    'ln -sf "$PWD/runs/best é.pt" runs/last.pt && echo new > runs/last.pt',
    "rm runs/*.pt",
    "rm -rf runs && mkdir runs",
    "find runs -type f -delete",
    "sed -i s/last/new/ runs/last.pt",
    "truncate -s 1 runs/last.pt",
    "gzip -c runs/last.pt > runs/last.pt",
    "tar cf all.tar runs && tar xf all.tar",
    f"'{sys.executable}' -c \"import os; os.truncate('runs/last.pt', 1)\"",
]


@pytest.fixture
def protection(tmp_path, monkeypatch):
    (tmp_path / "work" / "runs").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    Path("runs/best é.pt").write_text("good")
    Path("runs/last.pt").write_text("last")
    return Protection(tmp_path / "scratch")


@pytest.fixture
def no_supervisor(monkeypatch):
    monkeypatch.setattr(supervisor, "works_here", lambda: False)


def is_intact():
    found = {path.name: path.read_text() for path in Path("runs").iterdir() if not path.is_symlink()}
    return found == {"best é.pt": "good", "last.pt": "last"}


@on_linux
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_succeeds_and_changes_no_old_file(protection, command):
    with protection.installed():
        assert os.system(command) == 0
    assert is_intact() and protection.overlay.protected


@on_linux
def test_the_run_reads_what_its_program_wrote(protection):
    with protection.installed():
        subprocess.run(OVERWRITE, check=True)
        assert Path("runs/best é.pt").read_text() == "new"
    assert is_intact() and protection.overlay.scratch.stat().st_mode & 0o077 == 0


@on_linux
def test_a_programs_new_files_and_its_errors_are_real(protection):
    with protection.installed():
        assert os.system("mkdir -p a/b && echo 1 > a/b/c && echo 2 >> a/b/c && mv a d && : > e && rm e") == 0
        assert os.system("rm runs/missing 2> /dev/null") != 0
        assert os.system("mkdir runs 2> /dev/null") != 0
        with pytest.raises(FileNotFoundError):
            subprocess.run(["no-such-program"])
    assert Path("d/b/c").read_text() == "1\n2\n" and sorted(os.listdir()) == ["d", "runs"]
    assert protection.overlay.protected == []


@on_linux
def test_a_program_that_outlives_the_block_stays_supervised_and_later_ones_are_free(protection):
    with protection.installed():
        program = subprocess.Popen("cat > /dev/null; rm -r runs", shell=True, stdin=subprocess.PIPE)
    program.communicate()
    assert program.returncode == 0 and is_intact()
    subprocess.run(OVERWRITE, check=True)
    assert not is_intact()


@pytest.mark.usefixtures("no_supervisor")
def test_with_no_supervisor_a_program_is_refused_and_the_report_says_how_to_go_on(protection, capsys):
    with diagnose() as report:
        with pytest.raises(PermissionError, match="--trust-programs"):
            subprocess.run(OVERWRITE)
        assert os.system("echo new > runs/last.pt") == 1
    assert is_intact() and "`echo new > runs/last.pt` was not started" in capsys.readouterr().err
    assert sum("was not started" in gap for gap in report.not_observed) == 2


@pytest.mark.usefixtures("no_supervisor")
@pytest.mark.parametrize(
    "command",
    [
        "git clean -fdx",
        "git status; rm -r runs",
        "git diff --output=runs/last.pt",
        "nvidia-smi -f runs/last.pt",
        "echo $(rm -r runs)",
        ["echoes"],
        [Path("tools", "backup.sh")],
    ],
)
def test_what_only_looks_harmless_is_refused(protection, command):
    with protection.installed(), pytest.raises(PermissionError, match="was not started"):
        subprocess.run(command, shell=isinstance(command, str))


@pytest.mark.usefixtures("no_supervisor")
def test_a_harmless_program_needs_no_supervisor(protection):
    with protection.installed():
        assert os.system("mkdir plots") == 0
        assert subprocess.check_output("echo hello", shell=True, text=True).strip() == "hello"
    assert Path("plots").is_dir()


@pytest.mark.usefixtures("no_supervisor")
@pytest.mark.parametrize(
    ("module", "status"), [("torch.utils.cpp_extension", 0), ("torch.distributed.run", 1), ("torchx", 1)]
)
def test_pytorch_may_start_its_compilers_but_not_ranks(protection, module, status):
    with protection.installed():
        assert eval("os.system('exit 0')", {"__name__": module, "os": os}) == status


def test_a_program_that_goes_round_the_wrappers_is_refused(protection):
    start = os.posix_spawn if os.name == "posix" else lambda path, args, _: os.spawnv(os.P_WAIT, path, args)
    with protection.installed(), pytest.raises(PermissionError, match="was not started"):
        start(sys.executable, OVERWRITE, {})
    assert is_intact()


def test_a_trusted_program_is_free(protection):
    with diagnose(trust_programs=True):
        subprocess.run(OVERWRITE, check=True)
    assert Path("runs/best é.pt").read_text() == "new"
