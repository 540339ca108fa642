import nbformat
import pytest

from tests.conftest import run_python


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
