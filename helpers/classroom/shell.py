"""What `get_ipython()` gives a submission: enough of a shell for `%%writefile` and `%run`."""

import importlib
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


class Shell:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def run_cell_magic(self, magic: str, options: str, body: str) -> None:
        if magic in ("writefile", "file"):
            flags, path = _arguments(options)
            path.parent.mkdir(parents=True, exist_ok=True)  # The notebook may have used `!mkdir`.
            with path.open("a" if {"-a", "--append"} & flags else "w", encoding="utf-8") as file:
                file.write(body)
            importlib.invalidate_caches()
            self._reload(path.absolute())

    def run_line_magic(self, magic: str, options: str) -> None:
        if magic != "run":
            return
        flags, path = _arguments(options)
        path = (path if path.exists() else path.with_name(f"{path.name}.py")).absolute()
        scope = self._namespace if "-i" in flags else {"__name__": path.stem if "-n" in flags else "__main__"}
        try:
            exec(compile(path.read_bytes(), str(path), "exec"), scope)
        finally:
            self._namespace.update({name: value for name, value in scope.items() if name != "__name__"})

    def _reload(self, path: Path) -> None:
        """A student who writes a module again has used `%autoreload`, or has restarted the kernel."""
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and vars(module).get("__file__") == str(path):
                before = dict(vars(module))
                importlib.reload(module)
                imported = [
                    n for n, value in before.items() if self._namespace.get(n) is value and n[0] != "_"
                ]
                self._namespace.update({n: vars(module)[n] for n in imported if n in self._namespace})

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Shell commands and all else do nothing."""
        return lambda *args, **kwargs: None


def _arguments(line: str) -> tuple[set[str], Path]:
    words = shlex.split(line)
    return {word for word in words if word.startswith("-")}, Path(
        next(w for w in words if w[0] != "-")
    ).expanduser()
