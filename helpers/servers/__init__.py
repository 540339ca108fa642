"""For chapter 31: which inference server this machine can run, and a server process that always ends.

May import `data`, `tools` and `lesson_output`.
"""

from helpers.servers.choice import choose_server
from helpers.servers.process import Server, ServerError, free_port
from helpers.servers.triton import start_triton

__all__ = ["Server", "ServerError", "choose_server", "free_port", "start_triton"]
