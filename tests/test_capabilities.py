from helpers import capabilities


def test_doctor_names_what_is_missing_and_the_fix(course, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(
        capabilities, "TRIALS", [t for t in capabilities.TRIALS if t[0] in ("PyTorch", "C++ compiler")]
    )
    result = course("doctor")
    assert (
        result.exit_code == 0
        and "no-such-compiler was not found" in result.stdout
        and "Xcode" in result.stdout
    )
