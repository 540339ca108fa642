"""Install the course into .venv, then run it.

python start.py              open JupyterLab on the first lesson
python start.py test ...     run the tests; further arguments go to pytest
python start.py install      install again, for example a tool that failed to
python start.py status ...   anything else goes to the `course` command
"""

from __future__ import print_function

import sys

# This file keeps to syntax that even Python 2 can read, so that any Python gets as far as this message.
if sys.version_info[:2] < (3, 11):
    sys.exit("This course needs Python 3.11 or newer; this is Python " + sys.version.split()[0] + ".")

import hashlib
import os
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "installed.sha256"
PIP_RUNNING = VENV / "pip-was-running"
WANTED = VENV / "wanted.txt"
IN_PARALLEL = ["-n", "3", "--no-loadscope-reorder"]  # On two cores, the third runs while another waits.
OPTIONAL = "# optional"


def fingerprint():  # type: () -> str
    """Covers the folder too, because a moved environment points at its old place."""
    requirements = [(ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")]
    return hashlib.sha256(b"\0".join(requirements + [os.fsencode(ROOT)])).hexdigest()


def pip_works():  # type: () -> bool
    try:
        return subprocess.run([PYTHON, "-m", "pip", "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


def pip_installs(lines):  # type: (list[str]) -> bool
    WANTED.write_text("\n".join(lines), encoding="utf-8")
    PIP_RUNNING.touch()
    pip = [str(PYTHON), "-m", "pip", "install", "-r", str(WANTED)]
    exit_code = subprocess.call(pip, cwd=ROOT, stdout=sys.stderr)
    if exit_code not in (0, 1):  # pip did not end by itself, and so has not tidied up.
        sys.exit("The install was cut off. Run this again to retry.")
    PIP_RUNNING.unlink()
    return exit_code == 0


def install_tools_one_by_one(lines):  # type: (list[str]) -> None
    """Each goes in together with the essentials, so that none can replace their versions."""
    tools = [line for line in lines if line.rstrip().endswith(OPTIONAL)]
    essentials = [line for line in lines if line not in tools]
    if not tools or not pip_installs(essentials):
        sys.exit("The install failed; pip's message above says why. Run this again to retry.")
    failed = [tool.split()[0].rstrip(";") for tool in tools if not pip_installs(essentials + [tool])]
    if failed:
        print(
            "Could not install " + ", ".join(failed) + ". The rest of the course works. `python start.py "
            "doctor` says which chapters are affected, and `python start.py install` tries again.",
            file=sys.stderr,
        )


def install():  # type: () -> None
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() == fingerprint():
        return
    STAMP.unlink(missing_ok=True)
    # A pip that was cut off can leave half a package that looks installed, so start afresh.
    if PIP_RUNNING.exists() or not pip_works():
        print("[1/2] Creating the environment in .venv", file=sys.stderr, flush=True)
        if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
            sys.exit("Could not create .venv. On Debian or Ubuntu, install python3-venv and try again.")
    print("[2/2] Installing packages. PyTorch is large: allow some minutes.", file=sys.stderr, flush=True)
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    if not pip_installs(lines):
        install_tools_one_by_one(lines)
    STAMP.write_text(fingerprint())


def run(arguments):  # type: (list[str]) -> int
    if arguments[:1] == ["test"]:
        command, folder = ["pytest", "--nbval"] + (arguments[1:] or IN_PARALLEL), ROOT
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # An idle thread must not spin on another's core.
    else:
        for_jupyter = not arguments or (arguments[0].startswith("-") and arguments[0] != "--help")
        command, folder = ["helpers"] + ["start"] * for_jupyter + arguments, Path.cwd()
        os.environ.setdefault("COURSE_WORKSPACE", str(ROOT / "workspace"))
    os.environ["PATH"] = str(PYTHON.parent) + os.pathsep + os.environ.get("PATH", "")
    child = subprocess.Popen([str(PYTHON), "-m"] + command, cwd=folder)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child, which decides.
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.wait()


if __name__ == "__main__":
    only_install = sys.argv[1:] == ["install"]
    if only_install:
        STAMP.unlink(missing_ok=True)
    try:
        install()
    except KeyboardInterrupt:
        sys.exit("\nThe install was interrupted. Run this again to finish it.")
    sys.exit(0 if only_install else run(sys.argv[1:]))
