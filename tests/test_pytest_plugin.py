import nbformat
import pytest

from tests.conftest import run_python

WARNS = "import warnings\nwarnings.warn_explicit('old', DeprecationWarning, 'f', 1, module='{}')"


@pytest.mark.slow
@pytest.mark.parametrize(("strict", "summary"), [("1", "4 failed, 1 passed"), ("", "1 failed, 4 passed")])
def test_warnings_fail_a_notebook_only_in_a_strict_run(tmp_path, strict, summary):
    (tmp_path / "notebooks").mkdir()
    sources = [WARNS.format(module) for module in ("helpers.workspace.lab", "__main__", "other")]
    sources += ["warnings.warn('harmless')", "print('not in the saved output')"]
    cells = [nbformat.v4.new_code_cell(source, execution_count=1) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "notebooks" / "00_start_here.ipynb")
    env = {"PYTHONWARNINGS": "", "COURSE_STRICT": strict}
    assert summary in run_python("-m", "pytest", "--nbval", "-q", "notebooks", cwd=tmp_path, env=env).stdout
