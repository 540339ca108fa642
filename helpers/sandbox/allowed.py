"""What a confined process may read, and which environment variables it sees."""

import os
import site
import sys
from importlib.util import find_spec
from pathlib import Path

from helpers.curriculum import PACKAGE

VARIABLES = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE"),
    *("CC", "CXX", "SDKROOT", "CUDA_HOME", "CUDA_VISIBLE_DEVICES"),
    *("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "MKL_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
    *("COURSE_DATA", "COURSE_START_METHOD"),
    *("SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE"),
)
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/proc", "/nix/store", "/opt/cuda"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/fonts", "/etc/os-release"),
    *("/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/mime.types"),
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/private/var/db/dyld"),
    *("/Library/Developer", "/Applications/Xcode.app", "/opt/homebrew/Cellar", "/opt/homebrew/opt"),
)
DEVICES = ("null", "zero", "full", "random", "urandom", "nvidia*", "dxg", "kfd", "dri")
# Not the whole prefix, which is the project's own folder after `python -m venv .`
PARTS_OF_PYTHON = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "*-conda-*", "Python")


def environment() -> dict[str, str]:
    allowed = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    return allowed | {"PYTHONUSERBASE": site.getuserbase(), "OMP_WAIT_POLICY": "PASSIVE"}


def readable() -> list[Path]:
    """The system, Python with its packages, and `helpers`. Not the checkout around it."""
    prefixes = map(Path, {sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix})
    python = [path for prefix in prefixes for part in PARTS_OF_PYTHON for path in prefix.glob(part)]
    torch = find_spec("torch")
    built_elsewhere = [Path(torch.origin).parent] if torch and torch.origin else []
    return [*filter(Path.exists, map(Path, SYSTEM)), *python, *package_folders(), *built_elsewhere, PACKAGE]


def package_folders() -> list[Path]:
    folders = (Path(entry).absolute() for entry in sys.path if entry)
    return [folder for folder in folders if next(folder.glob("*.dist-info"), None)]


def devices() -> list[Path]:
    return [path for pattern in DEVICES for path in Path("/dev").glob(pattern)]
