from helpers.classroom.batch import _page_names
from helpers.classroom.collection import Student


def test_no_page_has_a_name_that_windows_keeps_for_a_device():
    names = _page_names([Student("Con"), Student("aux"), Student("Connie")])
    assert [name.split("/")[1][:4] for name in names] == ["Con_", "aux_", "Conn"]
