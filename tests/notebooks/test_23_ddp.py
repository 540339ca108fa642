import sys

import nbformat
import pytest

from tests.conftest import ROOT, run_python


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_the_torchrun_script_leaves_no_gloo_thread_to_abort_its_exit(tmp_path):
    cells = nbformat.read(ROOT / "notebooks" / "23_ddp.ipynb", 4).cells
    script = "\n".join(cell.source.split("\n", 2)[2] for cell in cells if cell.source.startswith("%%capture"))
    threads = "print([open(f'/proc/self/task/{t}/comm').read() for t in os.listdir('/proc/self/task')])"
    script = script.replace("dist.init_process_group(", "dist.init_process_group(**alone, backend=")
    alone = "alone = dict(init_method=f'file://{__file__}.store', rank=0, world_size=1)"
    (tmp_path / "train.py").write_text(f"{alone}\n{script}\n{threads}")
    env = {"LOCAL_WORLD_SIZE": "1", "LOCAL_RANK": "0", "COURSE_DATA": "sample", "GLOO_SOCKET_IFNAME": "lo"}
    run = run_python(tmp_path / "train.py", cwd=tmp_path, env=env)
    assert run.returncode == 0 and "python" in run.stdout and "gloo" not in run.stdout, run.stderr
