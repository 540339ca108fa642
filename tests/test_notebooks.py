"""What nbval does not see."""

import json
import re
import sys

import nbformat
import pytest

from helpers import measured, must_raise
from helpers.curriculum import chapters_with_labs
from tests.conftest import ROOT, run_python

NOTEBOOKS = [
    path for folder in ("notebooks", "labs", "solutions") for path in sorted(ROOT.glob(f"{folder}/*.ipynb"))
]
LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")
MACHINE_PATH = re.compile(r"/(root|work|home|tmp|Users|opt|usr)/|[A-Z]:\\\\|site-packages")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_basics(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert path.stat().st_size < 10**6
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    for cell in code:
        assert not re.search("nbval|raises.exception", f"{cell.source}{cell.metadata}", re.IGNORECASE)
        assert cell.outputs or not re.search(
            r"^(print|measured|check|show_\w+|plot_lines)\(", cell.source, re.M
        )
    for output in outputs:
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = dict(output.get("data", {}))
        if data.pop("image/png", None):
            assert output.metadata["image/png"]["alt"]
        text = json.dumps([data, output.get("text")])
        assert not MACHINE_PATH.search(text) and "Warning" not in text and "jupyter.widget" not in text
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            assert [link for link in LINK.findall(cell.source) if not (path.parent / link).exists()] == []
    # The map changes with every chapter, so only the lesson that introduces it may save one.
    assert path.stem == "00_start_here" or not any("progress()" in cell.source for cell in code)
    verdicts = [cell.outputs[-1].data["text/plain"] for cell in code if cell.id.startswith("check-")]
    wanted = {"labs": ": not attempted", "solutions": ": passed"}.get(path.parent.name)
    assert bool(verdicts) == bool(wanted) and all(wanted in verdict for verdict in verdicts)


@pytest.mark.parametrize("path", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_links_in_the_docs_resolve(path):
    links = LINK.findall(path.read_text(encoding="utf-8"))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_readme_links_every_chapter():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert all(f"(notebooks/{chapter.filename})" in readme for chapter in chapters_with_labs())


def test_only_a_measured_value_escapes_comparison(capsys):
    from nbval.plugin import get_sanitize_patterns

    ((pattern, replacement),) = get_sanitize_patterns((ROOT / "helpers" / "nbval_sanitize.cfg").read_text())
    measured("time", "3 ms: fast")
    measured("code", "one\ntwo")
    print("kept: 4")
    assert (
        re.sub(pattern, replacement, capsys.readouterr().out) == "[measured] time\n[measured] code\nkept: 4\n"
    )


def test_an_error_shown_on_purpose_has_to_happen():
    with pytest.raises(AssertionError), must_raise(ValueError):
        pass
    with pytest.raises(ValueError, match="another"), must_raise(ValueError, "this one"):
        raise ValueError("another")


@pytest.mark.slow
def test_a_deprecation_in_course_code_fails_a_notebook(tmp_path):
    (tmp_path / "notebooks").mkdir()
    source = "import warnings\nwarnings.warn_explicit('old', DeprecationWarning, 'f', 1, module='{}')"
    cells = [
        nbformat.v4.new_code_cell(source.format(module))
        for module in ("helpers.workspace.lab", "__main__", "other")
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "notebooks" / "00_start_here.ipynb")
    run = run_python("-m", "pytest", "--nbval", "-q", "notebooks", cwd=tmp_path, env={"PYTHONWARNINGS": ""})
    assert "2 failed, 1 passed" in run.stdout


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
