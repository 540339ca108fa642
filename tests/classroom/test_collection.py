import io
import os

import pytest

from helpers.classroom import collection
from helpers.classroom.collection import lab_files, students_in
from helpers.classroom.submission import MOST_BYTES, SubmissionError, parse_submission
from tests.classroom.conftest import write, zipped

STRAYS = [".DS_Store", "__MACOSX/._ada.ipynb", ".ipynb_checkpoints/ada-checkpoint.ipynb", "Thumbs.db"]
LAYOUTS = {
    "files": (["ada.lovelace.ipynb", "Zoë.py"], {"ada.lovelace": 1, "Zoë": 1}),
    "folders": (["ada/lab.ipynb", "ada/.ipynb_checkpoints/lab.ipynb", "bo/week 3/x.py"], {"ada": 1, "bo": 1}),
    "a workspace": (["ada/labs/09.ipynb", "ada/solutions/09.ipynb", "bo.pdf"], {"ada": 1, "bo": 0}),
    "two files": (["ada.ipynb", "ada.py", "bo.py"], {"ada": 2, "bo": 1}),
    "canvas": (
        ["doejo_LATE_11_501_lab-1.ipynb", "doejo_12_502_a_1_2_b.py"],
        {"doejo (11)": 1, "doejo (12)": 1},
    ),
    "canvas's other entries": (
        ["doejo_12_text.html", "roeal_LATE_13_link.html", "_14_503_lab.py", "_LATE_15_504_lab.py"],
        {"doejo": 0, "roeal": 0, "Canvas user 14": 1, "Canvas user 15": 1},
    ),
    "canvas, anonymous": (
        ["anon_x7Kq2_501_lab.py", "LATE_anon_12345_502_lab.py", "anon_aB3de_text.html"],
        {"anon_x7Kq2": 1, "anon_12345": 1, "anon_aB3de": 0},
    ),
    "moodle's teams": (
        ["Team 1_4_assignsubmission_file/lab.py", "Default group_assignsubmission_file/lab.py"],
        {"Team 1": 1, "Default group": 1},
    ),
    "not canvas": (["lab_9_1_ada.py", "lab_9_1_bo.py"], {"lab_9_1_ada": 1, "lab_9_1_bo": 1}),
    "moodle": (
        ["Jo Doe_7_assignsubmission_file_/lab.ipynb", "Al_Bo_8_assignsubmission_file_lab.ipynb"],
        {"Jo Doe": 1, "Al_Bo": 1},
    ),
}


def found(path):
    with students_in(path, []) as students:
        return {student.name: len(lab_files(student.files)[0]) for student in students}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_and_its_zips_hold_the_same_students(tmp_path, layout):
    names, expected = LAYOUTS[layout]
    files = dict.fromkeys(names + STRAYS, "x")
    assert found(write(tmp_path / "class", files)) == expected
    assert found(zipped(tmp_path / "a.zip", files)) == expected
    assert found(zipped(tmp_path / "b.zip", {f"class/{name}": "x" for name in files})) == expected


def test_an_empty_folder_a_students_own_zip_a_pipe_and_a_loop(tmp_path):
    write(tmp_path, {"bo.zip": zipped(io.BytesIO(), {"lab/09.ipynb": "x"}).getvalue()})
    (tmp_path / "ada").mkdir()
    assert found(tmp_path) == {"ada": 0, "bo": 1}
    if hasattr(os, "mkfifo"):
        (tmp_path / "ada" / "up").symlink_to(tmp_path)
        os.mkfifo(tmp_path / "cy.ipynb")
        with students_in(tmp_path, []) as students, pytest.raises(SubmissionError, match="ordinary file"):
            assert [len(student.files) for student in students] == [0, 1, 1]
            students[2].files[0].read()


def test_an_archives_paths_lead_nowhere(tmp_path):
    (tmp_path / "in").mkdir()
    archive = zipped(tmp_path / "in" / "a.zip", {"../ada.ipynb": "x", "/bo/../../lab.py": "x"})
    assert found(archive) == {"ada": 1, "bo": 1}
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "in"]


def test_limits_on_size(tmp_path, monkeypatch):
    archive = zipped(tmp_path / "a.zip", {"ada.ipynb": bytes(MOST_BYTES + 2**20)})
    with students_in(archive, []) as (ada,), pytest.raises(SubmissionError, match="larger than 50 MB"):
        parse_submission("ada.ipynb", ada.files[0].read())
    monkeypatch.setattr(collection, "MOST_ARCHIVE_BYTES", MOST_BYTES)
    with pytest.raises(SubmissionError, match="would unpack to more than"):
        found(archive)
