import subprocess
import sys

import psutil
import pytest

from helpers.ranks import loopback_interface
from helpers.ranks.launching import run_side_by_side

pytestmark = pytest.mark.slow


def test_the_course_s_torchrun_listens_on_loopback_alone(tmp_path):
    (tmp_path / "look.py").write_text(
        "import psutil\n"
        "print({s.laddr.ip for s in psutil.Process().parent().net_connections() if s.status == 'LISTEN'})"
    )
    (agent,) = run_side_by_side([[sys.executable, "-m", "helpers.ranks.torchrun", "look.py"]], tmp_path, {})
    assert (agent.returncode, agent.stdout.strip()) == (0, "{'127.0.0.1'}"), agent.stderr


WITH_NO_LIBUV = """
from torch.distributed import TCPStore

def refuse_libuv(self, *args, use_libuv=True, real=TCPStore.__init__, **kwargs):
    assert not use_libuv, "use_libuv was requested but PyTorch was built without libuv support"
    real(self, *args, use_libuv=False, **kwargs)

TCPStore.__init__ = refuse_libuv
"""
JOINS = """
import sys, torch.distributed as dist, beside
dist.init_process_group("gloo")
print(__name__, sys.argv[1:], dist.get_world_size())
dist.destroy_process_group()
"""


@pytest.mark.parametrize("target", [["job/joins.py"], ["-m", "joins"]], ids=["script", "module"])
def test_it_runs_on_a_build_with_no_libuv(tmp_path, target):
    (tmp_path / "job").mkdir()
    for name, text in {"sitecustomize.py": WITH_NO_LIBUV, "job/joins.py": JOINS, "job/beside.py": ""}.items():
        (tmp_path / name).write_text(text)
    settings = {"USE_LIBUV": "0", "PYTHONPATH": str(tmp_path), "GLOO_SOCKET_IFNAME": loopback_interface()}
    command = [sys.executable, "-m", "helpers.ranks.torchrun", *target, "--lr", "1"]
    (agent,) = run_side_by_side([command], tmp_path / "job" if "-m" in target else tmp_path, settings)
    assert (agent.returncode, agent.stdout.splitlines()[-1:]) == (0, ["__main__ ['--lr', '1'] 1"]), (
        agent.stderr
    )


def test_a_launch_that_runs_out_of_time_leaves_no_process(tmp_path):
    child = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(60)"
    parent = (
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], start_new_session=True)"
    )
    with pytest.raises(subprocess.TimeoutExpired):
        run_side_by_side([[sys.executable, "-c", parent]], tmp_path, {}, timeout=3)
    pid = int((tmp_path / "pid").read_text())
    left = [process for process in psutil.process_iter() if process.pid == pid]
    _, alive = psutil.wait_procs(left, timeout=1)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
