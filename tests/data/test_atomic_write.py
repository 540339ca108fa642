import os

import pytest

from helpers.data import atomic_write
from helpers.data.atomic_write import FileInUseError, write_atomically


@pytest.fixture
def held_for(monkeypatch):
    """Windows's refusal to replace a file that another program has open."""

    def hold(attempts):
        refusals, replace = iter(range(attempts)), os.replace

        def refuse_or_replace(*paths):
            if next(refusals, None) is not None:
                raise PermissionError(13, "Access is denied")
            replace(*paths)

        monkeypatch.setattr(os, "replace", refuse_or_replace)
        monkeypatch.setattr(atomic_write, "PAUSES_SECONDS", (0, 0, 0))

    return hold


def test_a_file_that_is_held_for_a_moment_is_replaced(tmp_path, held_for):
    held_for(3)
    write_atomically(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_one_that_stays_open_is_named_and_left_whole(tmp_path, held_for):
    (tmp_path / "grades.csv").write_bytes(b"old")
    held_for(99)
    with pytest.raises(FileInUseError, match=r"grades\.csv is open in another program"):
        write_atomically(tmp_path / "grades.csv", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
