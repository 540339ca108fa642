"""The two readers here keep the rules of Moodle's importziplib.php and Canvas's abstract_assignment.rb."""

import io
import zipfile

import nbformat

from helpers.classroom.collection import students_in
from helpers.classroom.feedback_zip import TEAMS, Feedback, feedback_zip
from helpers.classroom.roster import Roster
from tests.classroom.conftest import zipped


def as_moodle_reads(archive):
    found = {}
    for name in archive.namelist():
        _, participant, kind, plugin, *_ = name.split("/")[0].split("_", 4)
        assert (kind, plugin) == ("assignsubmission", "file")
        found[int(participant)] = archive.read(name).decode()
    return found


def as_canvas_reads(archive):
    found = {}
    for name in archive.namelist():
        parts = [part for part in name.split("_") if part != "LATE"]
        assert "/" not in name and not parts[-1].startswith("link")
        user, attachment = (
            parts[1:3] if parts[0] == "anon" else [part for part in parts if part.isdigit()][:2]
        )
        found[user, attachment] = archive.read(name).decode()
    return found


def returned(tmp_path, names, worksheet=None):
    (tmp_path / "sheet.csv").write_text(worksheet or "")
    with students_in(zipped(tmp_path / "in.zip", dict.fromkeys(names, "")), []) as students:
        everyone = [Feedback(s, f"page of {s.name}".encode(), f"text of {s.name}") for s in students]
        content, remarks = feedback_zip(everyone, worksheet and Roster(tmp_path / "sheet.csv"))
    return content and zipfile.ZipFile(io.BytesIO(content)), remarks


def test_canvas_gets_a_file_of_the_kind_that_was_handed_in(tmp_path):
    names = [
        "ada_LATE_11_501_my_link.ipynb",
        "ada_LATE_11_502_ops.py",
        "bo_12_503_9_lab.py",
        "cy_13_text.html",
        "anon_a1B2c_504_l.py",
    ]
    archive, remarks = returned(tmp_path, names)
    found = as_canvas_reads(archive)
    assert set(found) == {("11", "501"), ("12", "503"), ("a1B2c", "504")} and remarks == ["Left out: cy."]
    assert nbformat.reads(found["11", "501"], 4).cells[0].source == "text of ada"
    assert "# text of bo" in found["12", "503"]


def test_moodle_finds_each_participant(tmp_path):
    names = [
        "Jo Doe_7_assignsubmission_file/a.ipynb",
        "Jo Doe_8_assignsubmission_file_/a.ipynb",
        "A_B 2_9_assignsubmission_file_a.py",
    ]
    archive, remarks = returned(tmp_path, names)
    assert as_moodle_reads(archive) == {7: "page of Jo Doe (7)", 8: "page of Jo Doe (8)", 9: "page of A_B 2"}
    assert remarks == [TEAMS]


def test_a_teams_feedback_reaches_nobody_else_whichever_way_moodle_reads_its_number(tmp_path):
    """`get_participant_mapping` takes it for a team's. Before that function, it was taken for a student's."""
    teams = {"Red": 40, "Blue": 1, "Gold": 4}
    people = {1: "Red", 40: "Red", 3: "Blue", 4: "Gold", 9: "Gold"}
    sheet = "Identifier,Full name,Group,Grade\n" + "".join(
        f"Participant {number},Student {number},{team},\n" for number, team in people.items()
    )
    names = [f"{team}_{number}_assignsubmission_file/a.py" for team, number in {**teams, "Green": 9}.items()]
    archive, remarks = returned(tmp_path, names, sheet)
    assert as_moodle_reads(archive) == {40: "page of Red", 4: "page of Gold"}
    assert remarks == ["Left out: Blue.", "Left out: Green."]


def test_with_a_worksheet_a_student_keeps_their_number(tmp_path):
    sheet = "Identifier,Full name,Grade\nParticipant 7,Jo Doe,\n"
    archive, remarks = returned(tmp_path, ["Jo Doe_7_assignsubmission_file/a.py"], sheet)
    assert (as_moodle_reads(archive), remarks) == ({7: "page of Jo Doe"}, [])


def test_a_plain_folder_gets_no_zip(tmp_path):
    assert returned(tmp_path, ["ada.ipynb", "bo.ipynb"]) == (None, [])
