"""NVIDIA's Triton Inference Server, taken from the wheel of nvidia-pytriton.

Its Python backend silently misreads arrays under NumPy 2. So the server and NumPy 1 go into a folder of the
cache, which the server's Python searches before this environment, where it then finds PyTorch.
"""

import glob
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import uuid
import venv
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from helpers.data.downloads import cache_root, data_policy
from helpers.servers.process import LOOPBACK, Server, ServerError, free_port, module_folders

RELEASE = "0.7.0"
PACKAGES = [f"nvidia-pytriton=={RELEASE}", "numpy==1.26.4"]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
PYTHONS_WITH_NUMPY_1 = ("3.11", "3.12")
OLDEST_GLIBC = (2, 35)
PIP_PATIENCE_SECONDS = 900
INSIDE = Path("pytriton", "tritonserver")
TRIAL_CONFIG = """
backend: "python"
input { name: "x", data_type: TYPE_FP32, dims: [1] }
output { name: "y", data_type: TYPE_FP32, dims: [1] }
instance_group { kind: KIND_CPU }
"""
TRIAL_MODEL = """
import numpy, torch

class TritonPythonModel:
    def initialize(self, args):
        assert numpy.__version__.startswith("1.") and torch.from_numpy(numpy.ones(2)).sum() == 2

    def execute(self, requests):
        raise NotImplementedError
"""


def home() -> Path:
    """It exists only once the server in it has loaded a model."""
    return cache_root() / "triton-server" / f"{RELEASE}-python{PYTHON}"


def require_platform() -> None:
    """Raise OSError, with the reason, where no set-up could succeed."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise OSError("it is built for Linux on x86-64")
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        raise OSError("it needs glibc 2.35 or newer")
    if PYTHON not in PYTHONS_WITH_NUMPY_1:
        raise OSError(f"it needs NumPy 1, which has no wheel for Python {PYTHON}")
    if not (_libraries() / f"libpython{PYTHON}.so.1.0").exists():
        raise OSError(f"it needs the shared library libpython{PYTHON}, which this Python lacks")


def describe() -> str:
    """For `course doctor`: installs nothing and starts nothing."""
    require_platform()
    if not home().exists():
        raise FileNotFoundError("not on this machine yet")
    return f"nvidia-pytriton {RELEASE}, set up"


def set_up() -> None:
    """Install the server, unless that has been done. Raises OSError, with a reason of one line."""
    require_platform()
    if home().exists():
        return
    if data_policy() == "sample":
        raise OSError("COURSE_DATA=sample allows no download")
    home().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(home().parent / "lock"):
        if home().exists():
            return
        for abandoned in home().parent.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=home().parent) as draft:
            packages = Path(draft) / "packages"
            _install(packages)
            _try_out(packages, Path(draft) / "models")
            packages.rename(home())


def start_triton(flags: Sequence[str], port: int) -> Server:
    """Run `tritonserver` with these flags, which must make it serve HTTP on 127.0.0.1 at `port`."""
    set_up()
    return _start(home(), flags, port)


def _libraries() -> Path:
    return Path(sysconfig.get_config_var("LIBDIR") or "")


def _install(packages: Path) -> None:
    command = [sys.executable, "-P", "-m", "pip", "install", "--target", str(packages), *PACKAGES]
    # The wheel's other dependencies belong to its Python interface, which the course does not use.
    command += ["--no-deps", "--only-binary=:all:", "--no-compile", "--no-input", "--retries=1"]
    try:
        run = subprocess.run(
            [*command, "--disable-pip-version-check"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PIP_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise OSError("its download took too long") from None
    if run.returncode:
        log = _keep_log(run.stdout + run.stderr)
        raise OSError(f"pip could not fetch it, perhaps for lack of a network (see {log})")
    stub = packages / INSIDE / "python_backend_stubs" / PYTHON / "triton_python_backend_stub"
    shutil.copy(stub, packages / INSIDE / "backends" / "python")


def _try_out(packages: Path, repository: Path) -> None:
    (repository / "trial" / "1").mkdir(parents=True)
    (repository / "trial" / "config.pbtxt").write_text(TRIAL_CONFIG)
    (repository / "trial" / "1" / "model.py").write_text(TRIAL_MODEL)
    port = free_port()
    flags = [f"--model-repository={repository}", f"--http-address={LOOPBACK}", f"--http-port={port}"]
    flags += ["--allow-grpc=false", "--allow-metrics=false", "--disable-auto-complete-config"]
    try:
        _start(packages, flags, port).stop()
    except ServerError as error:
        raise OSError(f"it was downloaded, but does not start (see {_keep_log(str(error))})") from None


def _keep_log(text: str) -> Path:
    path = home().parent / "set-up.log"
    path.write_text(text, encoding="utf-8")
    return path


def _new_environment(packages: Path) -> Path:
    """The backend ignores PYTHONPATH, and adopts the environment of the first `python3` on the PATH.

    This one is a few links and a list of folders. It is made for each start, because the cache is shared
    by every copy of the course, and each has its own PyTorch.
    """
    folder = Path(tempfile.mkdtemp(prefix="server-python-"))
    venv.create(folder, symlinks=True)
    listing = folder / "lib" / f"python{PYTHON}" / "site-packages" / "course.pth"
    listing.write_text("\n".join([str(packages), *module_folders()]), encoding="locale")
    return folder


def _start(packages: Path, flags: Sequence[str], port: int) -> Server:
    shared_memory = f"strides-to-shards-{uuid.uuid4().hex}"
    command = [
        packages / INSIDE / "bin" / "tritonserver",
        f"--backend-directory={packages / INSIDE / 'backends'}",
        f"--backend-config=python,shm-region-prefix-name={shared_memory}",
        "--log-info=false",
        *flags,
    ]
    libraries = filter(None, [str(_libraries()), os.environ.get("LD_LIBRARY_PATH")])
    python = _new_environment(packages)
    environment = {
        "PATH": os.pathsep.join([str(python / "bin"), *os.get_exec_path()]),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
    }
    leftovers = [f"/dev/shm/{shared_memory}*", glob.escape(str(python))]
    return Server(command, port, "/v2/health/ready", environment=environment, leftovers=leftovers)
