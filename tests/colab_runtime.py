"""Run each notebook on a fresh imitation of a Colab runtime. .ci/colab starts this, in the image's Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import nbformat
from nbclient import NotebookClient

BY_DEFAULT = [
    "notebooks/00",
    "notebooks/10",
    "labs/09",
    "solutions/09",
    "notebooks/28",
    "labs/28",
    "solutions/28",
]


def fresh_runtime(folder):
    """A new environment that sees the image's packages. What pip adds or replaces goes into it alone."""
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "image.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def problems_of(path, wheel, scratch):
    packages, content = fresh_runtime(scratch / "runtime"), scratch / "content"
    content.mkdir()
    shutil.copy(wheel, content)
    notebook = nbformat.read(path, 4)
    client = NotebookClient(notebook, timeout=900, allow_errors=True)
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = str(scratch / "runtime" / "bin" / "python")
    environment = os.environ | {"XDG_DATA_HOME": str(scratch / "data")}
    client.execute(cwd=content, env=environment, cleanup_kc=True, stderr=subprocess.DEVNULL)

    outputs = [(cell.id, output) for cell in notebook.cells for output in cell.get("outputs", [])]
    problems = [f"{id}: {out.ename}: {out.evalue[:300]}" for id, out in outputs if out.output_type == "error"]
    wanted = {"labs": ": not attempted", "solutions": ": passed"}.get(path.parent.name, "")
    verdicts = [
        out.data["text/plain"] for id, out in outputs if id.startswith("check-") and "execution_count" in out
    ]
    problems += [verdict[:400] for verdict in verdicts if wanted not in verdict]
    added, image = (
        {record.name.partition("-")[0].lower() for record in Path(folder).glob("*.dist-info")}
        for folder in (packages, sysconfig.get_path("purelib"))
    )
    return problems + [f"Colab's {name} was replaced" for name in added & image - {"torchao"}]


def main(wheel, *names):
    paths = [path for name in names or BY_DEFAULT for path in sorted(Path().glob(f"{name}*"))]
    failed = 0
    for path in paths:
        with tempfile.TemporaryDirectory() as scratch:
            problems = problems_of(path, wheel, Path(scratch))
        print(f"{'FAILED' if problems else 'passed'} {path}", *problems, sep="\n  ", flush=True)
        failed += bool(problems)
    print(f"{len(paths) - failed} passed, {failed} failed")
    return bool(failed or not paths)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
