import subprocess
import sys

import psutil
import pytest

from helpers.ranks.launching import run_side_by_side

pytestmark = pytest.mark.slow


def test_the_course_s_torchrun_listens_on_loopback_alone(tmp_path):
    (tmp_path / "look.py").write_text(
        "import psutil\n"
        "print({s.laddr.ip for s in psutil.Process().parent().net_connections() if s.status == 'LISTEN'})"
    )
    (agent,) = run_side_by_side([[sys.executable, "-m", "helpers.ranks.torchrun", "look.py"]], tmp_path, {})
    assert (agent.returncode, agent.stdout.strip()) == (0, "{'127.0.0.1'}"), agent.stderr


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
