import shutil

import nbformat
import pytest

from helpers.workspace import delivery
from tests.conftest import ROOT

LAB = "01_storage_and_strides.ipynb"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in delivery.FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.setattr("helpers.cli.author.material", lambda: tmp_path)
    return tmp_path


def edit(path, cell_id, source):
    notebook = nbformat.read(path, 4)
    next(cell for cell in notebook.cells if cell.id == cell_id).source = source
    nbformat.write(notebook, path)


@pytest.mark.parametrize(
    ("folder", "cell_id", "stale"),
    [
        ("solutions", "answer-storage_index", "solutions"),
        ("solutions", "prompt-storage_index", "labs"),
        ("labs", "setup", "labs"),
    ],
)
def test_check_finds_a_stale_file_and_changes_nothing(checkout, course, folder, cell_id, stale):
    assert course("build", "--check").exit_code == 0
    edit(checkout / folder / LAB, cell_id, "edited")
    before = (checkout / stale / LAB).read_bytes()
    result = course("build", "--check")
    assert result.exit_code == 1 and f"stale: {stale}/{LAB}" in result.stdout
    assert (checkout / stale / LAB).read_bytes() == before


def test_a_new_address_reaches_every_first_cell_and_no_output(checkout, course):
    address = "git+https://example.org/a-fork"
    (checkout / "pyproject.toml").write_text(f'[tool.strides-to-shards]\ninstall-from = "{address}"')
    assert course("build", "--check").exit_code == 1
    assert "running" not in course("build").stdout
    for folder in delivery.FOLDERS:
        new, old = (nbformat.read(root / folder / LAB, 4).cells for root in (checkout, ROOT))
        (changed,) = (cell for cell, other in zip(new, old, strict=True) if cell != other)
        assert f'course = "{address}"' in changed.source and "glob" not in changed.source


@pytest.mark.slow
def test_a_deleted_lab_comes_back_byte_for_byte(checkout, course):
    (checkout / "labs" / LAB).unlink()
    assert course("build").exit_code == 0
    assert (checkout / "labs" / LAB).read_bytes() == (ROOT / "labs" / LAB).read_bytes()


@pytest.mark.slow
def test_a_notebook_that_fails_is_not_saved(checkout, course):
    before = (checkout / "labs" / LAB).read_bytes()
    edit(checkout / "solutions" / LAB, "setup", "1 / 0")
    result = course("build")
    assert result.exit_code == 2 and "ZeroDivisionError" in result.stderr
    assert (checkout / "labs" / LAB).read_bytes() == before
