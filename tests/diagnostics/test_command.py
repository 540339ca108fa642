"""`course diagnose`, as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import helpers
from benchmarks.forked_diagnosis import diagnose_quickly
from helpers.cli import app

LOOP = """import sys, torch
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for number in range(20):
    model(torch.randn(8, 3)).square().mean().backward()
    optimizer.step()
"""
RIGHT_LOOP = LOOP + "    optimizer.zero_grad()\n"


def course(folder, *arguments):
    command = [sys.executable, "-P", "-m", "helpers", "diagnose", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def quickly(folder, source, **options):
    (folder / "train.py").write_text(source)
    return diagnose_quickly(folder / "train.py", **options)


def test_json_alone_is_on_stdout_and_the_script_runs_as_it_would_by_itself(tmp_path):
    (tmp_path / "helpers.py").write_text("GREETING = 'my own helpers'")
    (tmp_path / "best.pt").write_text("good")
    start = (
        "import os, sys, helpers\nprint(helpers.GREETING, __name__, sys.argv[1:])\nos.write(1, b'from C')\n"
    )
    source = start + LOOP + "    torch.save(model.state_dict(), 'best.pt')\n"
    (tmp_path / "my train é.py").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    done = course(tmp_path, "--json", "--steps", "9", "my train é.py", "--steps", "3", "--json")
    report = json.loads(done.stdout)
    (finding,) = report["findings"]
    expected = {
        "id": "no_zero_grad",
        "certain": True,
        "file": str(tmp_path / "my train é.py"),
        "line": 8,
        "chapter": 12,
    }
    assert finding.items() >= expected.items() and "zero_grad()" in finding["message"]
    assert (done.returncode, report["steps"]) == (1, 9)
    assert "my own helpers __main__ ['--steps', '3', '--json']" in done.stderr
    assert "from C" in done.stderr
    assert (tmp_path / "best.pt").read_text() == "good"
    assert report["protected_files"] == [str(tmp_path / "best.pt")]
    assert list(Path(report["scratch_folder"]).rglob("best.pt"))


def test_a_script_that_dies_without_a_traceback_keeps_its_findings(tmp_path):
    (tmp_path / "train.py").write_text(LOOP + "import os\nos.abort()")
    done = course(tmp_path, "train.py")
    assert done.returncode == 1
    assert "no traceback" in done.stdout and "Bug: no_zero_grad, at line 5 of train.py" in done.stdout


@pytest.mark.slow
def test_a_script_that_swallows_the_stop_is_ended(tmp_path):
    forever = "while True:\n    try:\n        model(torch.ones(4, 3)).sum().backward()\n    except: pass\n"
    (tmp_path / "train.py").write_text(RIGHT_LOOP + forever)
    done = course(tmp_path, "--steps", "20", "train.py")
    assert done.returncode == 0 and "at the limit of 20 steps" in done.stdout


@pytest.mark.slow
def test_a_spawned_process_cannot_change_a_file_either(tmp_path):
    (tmp_path / "best.pt").write_text("good")
    (tmp_path / "helpers.py").write_text("PATH = 'best.pt'")
    source = "import torch, helpers\ndef work(rank): torch.save(1, helpers.PATH)\n"
    (tmp_path / "train.py").write_text(
        source + "if __name__ == '__main__': torch.multiprocessing.spawn(work)"
    )
    done = course(tmp_path, "train.py")
    assert (done.returncode, (tmp_path / "best.pt").read_text()) == (0, "good")
    assert "other processes" in done.stdout and "best.pt" in done.stdout


@pytest.mark.slow
def test_ranks_meet_in_a_file_that_an_earlier_run_left_and_their_files_are_new(tmp_path):
    (tmp_path / "store").write_text("an earlier run's addresses")
    (tmp_path / "train.py").write_text(
        "import os, torch\n"
        "def work(rank):\n"
        "    store = torch.distributed.FileStore('store', 2)\n"
        "    store.set(str(rank), 'here')\n"
        "    torch.save(store.get(str(1 - rank)), f'{rank}.tmp')\n"
        "if __name__ == '__main__':\n"
        "    os.remove('store')\n"
        "    torch.multiprocessing.spawn(work, nprocs=2)\n"
        "    os.replace('0.tmp', '0.pt')\n"
    )
    report = json.loads(course(tmp_path, "--json", "train.py").stdout)
    assert report["ending"] == "finished" and "never trained in this process" in report["summary"]
    assert report["protected_files"] == [str(tmp_path / "store")]
    assert sorted(path.name for path in tmp_path.glob("[01].*")) == ["0.pt", "1.tmp"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a supervisor")
def test_neither_c_code_nor_another_program_changes_a_file_and_a_loaders_workers_still_work(tmp_path):
    for name in ("by_c", "by_shell", "removed"):
        (tmp_path / name).write_text("good")
    writes = (
        "import ctypes, os\nassert ctypes.CDLL(None).fopen(b'by_c', b'w')\n"
        "assert not os.system('echo new > by_shell; rm removed; echo new > made')\n"
        "assert sum(torch.utils.data.DataLoader(range(9), num_workers=2)) == 36\n"
    )
    (tmp_path / "train.py").write_text(RIGHT_LOOP + writes)
    report = json.loads(course(tmp_path, "--json", "train.py").stdout)
    old = [tmp_path / name for name in ("by_c", "by_shell", "removed")]
    assert report["ending"] == "finished" and [path.read_text() for path in old] == ["good"] * 3
    assert (report["protected_files"], report["new_files"]) == ([*map(str, old)], [str(tmp_path / "made")])


@pytest.mark.slow
def test_under_torchrun_each_rank_is_watched(tmp_path):
    ddp = (
        "torch.distributed.init_process_group('gloo')\nmodel = "
        "torch.nn.parallel.DistributedDataParallel(model)\n"
    )
    (tmp_path / "train.py").write_text(LOOP.replace("optimizer = ", ddp + "optimizer = "))
    wrapper = (
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'helpers', 'diagnose', 'train.py'])"
    )
    (tmp_path / "rank.py").write_text(
        wrapper
    )  # torchrun would end the second rank when the first exits with 1.
    command = [sys.executable, "-m", "helpers.ranks.torchrun", "--nproc-per-node=2", "rank.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.count("Bug: no_zero_grad") == done.stdout.count("The other ranks") == 2


def test_a_crash_gets_the_scripts_traceback_and_the_findings_so_far(tmp_path):
    report = quickly(tmp_path, LOOP + "model(torch.ones(5))")
    assert (report.ids, report.exit_code) == (["no_zero_grad"], 1)
    assert report.traceback.splitlines()[1].endswith('train.py", line 7, in <module>')
    assert "diagnostics" not in report.traceback.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("end", "code"), [("", 0), ("sys.exit()", 0), ("sys.exit(3)", 1), ("sys.exit('no data')", 1)]
)
def test_exit_codes(tmp_path, end, code):
    assert quickly(tmp_path, RIGHT_LOOP + end).exit_code == code


def test_a_script_that_never_trains_is_told_so(tmp_path):
    report = quickly(tmp_path, "print('hello')")
    assert report.exit_code == 0 and "never trained" in report.summary


@pytest.mark.slow
def test_the_courses_training_script_is_clean(tmp_path):
    (tmp_path / "text.txt").write_text(
        "Call me Ishmael. Some years ago, never mind how long precisely. " * 40
    )
    small = (
        "--width 16 --layers 1 --context 8 --batch 8 --steps 30 --save-every 10 --dropout 0.1 --accumulate 2"
    )
    script = Path(helpers.__file__).with_name("train_gpt.py")
    done = course(
        tmp_path, "--json", script, "--out", "run", "--text", "text.txt", "--sample", "9", *small.split()
    )
    report = json.loads(done.stdout)
    assert (report["findings"], report["steps"], report["ending"]) == ([], 30, "finished")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("missing.py", None, "no file"),
        (".", None, "folder"),
        ("lab.ipynb", b"{}", "with diagnose():"),
        ("broken.py", b"def train(:", "line 1"),
        ("utf16.py", "import torch".encode("utf-16"), "UTF-8"),
        ("latin.py", "print('é')".encode("cp1252"), "UTF-8"),
    ],
)
def test_bad_input_exits_with_2(tmp_path, name, content, words):
    if content:
        (tmp_path / name).write_bytes(content)
    result = CliRunner().invoke(app, ["diagnose", "--json", str(tmp_path / name)])
    assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr
