from tests.classroom.conftest import mark, sandbox

__all__ = ["mark", "sandbox"]
