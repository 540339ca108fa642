"""Run a lesson's cells as plain Python, with no pictures: python -m benchmarks.gpu.lessons NOTEBOOK"""

import io
import json
import linecache
import re
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

from helpers.curriculum import material
from helpers.lesson_output import MEASURED

USES_A_GPU = re.compile(r"choose_device|cuda|train_gpt")
WRITES_A_FILE = re.compile(r'%%capture\n%%writefile (-a )?"(.*)"\n')


def code_cells(path: Path) -> list[str]:
    cells = json.loads(path.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def lessons_with_gpu_cells() -> list[Path]:
    lessons = sorted((material() / "notebooks").glob("*.ipynb"))
    return [path for path in lessons if any(map(USES_A_GPU.search, code_cells(path)))]


def run_cell(source: str, filename: str, scope: dict[str, Any]) -> None:
    if magic := WRITES_A_FILE.match(source):
        with open(magic[2].format_map(scope), "a" if magic[1] else "w", encoding="utf-8") as file:
            print(source[magic.end() :], file=file)
        return
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), scope)


def run_lesson(path: Path) -> int:
    """Prints what the lesson measures, and then each cell that failed. Returns their number."""
    sys.modules["helpers.pictures"] = MagicMock()  # They need IPython.
    sys.modules["__main__"] = notebook = ModuleType("__main__")
    cells, failures = code_cells(path), []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for number, source in enumerate(cells, start=1):
            try:
                with redirect_stdout(output := io.StringIO()):
                    run_cell(source, f"<cell {number}>", vars(notebook))
            except Exception as error:
                failures.append(f"cell {number}: {''.join(traceback.format_exception(error, limit=-2))}")
            for line in output.getvalue().splitlines():
                if line.startswith(MEASURED):
                    print(line[:200], flush=True)
    print(*failures[::-1], f"{len(cells) - len(failures)} of {len(cells)} cells ran", sep="\n")
    return len(failures)


if __name__ == "__main__":
    sys.exit(bool(run_lesson(Path(sys.argv[1]).resolve())))
