"""The first code cell of every notebook, which installs the course where it is missing.

It is saved unrun, so that a new address needs no new outputs.
"""

import tomllib
from pathlib import Path

import nbformat
from nbformat import NotebookNode

ID = "colab"
CELL = """\
# On Colab, this cell installs the course. In a workspace it does nothing.
import importlib.util

if not importlib.util.find_spec("helpers"):
{find}
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", course, "lazy-loader"]
    run = subprocess.run(pip, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    importlib.invalidate_caches()
    importlib.import_module("helpers.colab").prepare(chapter={chapter})"""
AT_AN_ADDRESS = """\
    import subprocess
    import sys

    course = "{address}\""""
IN_AN_UPLOAD = """\
    import glob
    import subprocess
    import sys

    course = max(glob.glob("strides_to_shards-*.whl"), default=None)
    assert course, "Upload the course's wheel to Files. In a clone, `pip wheel --no-deps .` makes it.\""""


def install_address(root: Path) -> str:
    project = root / "pyproject.toml"
    settings = tomllib.loads(project.read_text(encoding="utf-8")) if project.exists() else {}
    return str(settings.get("tool", {}).get("strides-to-shards", {}).get("install-from", ""))


def with_colab_cell(notebook: NotebookNode, chapter: int, address: str) -> NotebookNode:
    find = AT_AN_ADDRESS.format(address=address) if address else IN_AN_UPLOAD
    if not (cell := next((cell for cell in notebook.cells if cell.id == ID), None)):
        cell = nbformat.v4.new_code_cell(id=ID, metadata={"tags": [ID], "jupyter": {"source_hidden": True}})
        first = next(i for i, other in enumerate(notebook.cells) if other.cell_type == "code")
        notebook.cells.insert(first, cell)
    cell.source = CELL.format(find=find, chapter=chapter)
    return notebook
