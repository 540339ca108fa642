"""A learner's own file that Python would import in place of a library's."""

import sys
from pathlib import Path

from helpers.curriculum import PACKAGE
from helpers.workspace.delivery import FOLDERS

LIBRARIES = {
    *("helpers", "torch", "torchvision", "numpy", "matplotlib", "einops", "jaxtyping", "beartype", "triton"),
    *("safetensors", "tensorboard", "transformers", "onnx", "webdataset", "PIL", "psutil", "IPython"),
}


def shadowing_warnings(workspace: Path) -> list[str]:
    """A kernel looks in its notebook's folder first."""
    warnings = []
    for folder in (workspace, *(workspace / name for name in FOLDERS)):
        for path in sorted([*folder.glob("*.py"), *(file.parent for file in folder.glob("*/__init__.py"))]):
            if path.stem in LIBRARIES | sys.stdlib_module_names and path.resolve() != PACKAGE.resolve():
                warnings.append(
                    f"Your {path} hides the real `{path.stem}` from the notebooks beside it. "
                    f"Rename it, for example to my_{path.name}."
                )
    return warnings
