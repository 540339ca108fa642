"""Triton Inference Server where it can run, and LitServe elsewhere."""

import os

from helpers.lesson_output import measured
from helpers.servers import triton
from helpers.tools import MissingToolError, require_tools


def choose_server() -> str:
    """Returns "triton" or "litserve", and says which. Sets Triton up if this is its first use.

    COURSE_SERVER names one of them, and then no other will do. COURSE_STRICT allows no fallback either.
    """
    wanted = os.environ.get("COURSE_SERVER", "")
    if wanted not in ("", "triton", "litserve"):
        raise ValueError(f"COURSE_SERVER must be 'triton' or 'litserve', not {wanted!r}.")
    reason = "COURSE_SERVER asks for it"
    if wanted != "litserve":
        try:
            triton.set_up()
        except OSError as error:
            reason = f"Triton Inference Server cannot run here: {error}"
            if wanted or os.environ.get("COURSE_STRICT"):
                raise MissingToolError(f"{reason}. COURSE_SERVER=litserve chooses LitServe.") from error
        else:
            measured("server", "NVIDIA Triton Inference Server")
            return "triton"
    measured("server", f"LitServe, because {reason}")
    require_tools("litserve")
    return "litserve"
