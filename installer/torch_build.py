"""Which of PyTorch's builds suits this machine. The limits are those of torch 2.14's support matrix."""

import os
import re
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException

INDEX = "https://download.pytorch.org/whl"
SECONDS_TO_ANSWER = 15
FIRST_DRIVER_FOR = {"cu126": 528, "cu130": 580}
CARDS_FOR = {"cu130": (7.5, float("inf")), "cu126": (5.0, 9.0)}
"""The lowest and the highest compute capability, with the build to prefer first."""


@dataclass(frozen=True)
class Build:
    name: str
    """As in PyTorch's index, such as "cpu" or "cu130". Empty for PyPI's."""
    reason: str

    @property
    def index(self) -> str:
        return f"{os.environ.get('COURSE_TORCH_INDEX', INDEX).rstrip('/')}/{self.name}"

    @property
    def has_cuda(self) -> bool:
        return self.name.startswith("cu") or (not self.name and sys.platform == "linux")


def choose_build() -> Build:
    if sys.platform == "darwin":
        return Build("", "PyTorch has one build for Macs, which can use their GPU.")
    if (card := _best_card()) is None:
        return Build("cpu", "No NVIDIA GPU was found, so this takes PyTorch's build for the CPU.")
    capability, driver = card
    suitable = [name for name, (lowest, highest) in CARDS_FOR.items() if lowest <= capability <= highest]
    if not suitable:
        return Build("cpu", "Your NVIDIA GPU is too old for PyTorch, so this takes the build for the CPU.")
    name = next((name for name in suitable if driver >= FIRST_DRIVER_FOR[name]), suitable[0])
    reason = f"This takes PyTorch's build for CUDA {name[2:-1]}.{name[-1]}, which suits your GPU."
    if driver < (needed := FIRST_DRIVER_FOR[name]):
        reason += f" Lessons use the CPU until you update NVIDIA's driver, from {driver} to {needed}."
    return Build(name, reason)


def or_pypis(build: Build) -> Build:
    """This build, if its index answers."""
    try:
        if build.name:
            urllib.request.urlopen(f"{build.index}/torch/", timeout=SECONDS_TO_ANSWER).close()
    except (OSError, HTTPException, ValueError):
        kind = "includes CUDA" if sys.platform == "linux" else "has no CUDA"
        return Build(
            "", f"{build.index} cannot be reached, so this takes PyPI's build of PyTorch, which {kind}."
        )
    return build


def _best_card() -> tuple[float, int] | None:
    """Its compute capability, and the driver's major version."""
    command = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, timeout=SECONDS_TO_ANSWER).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    cards = re.findall(rb"^(\d+\.\d+), (\d+)", listing, re.MULTILINE)
    return max(((float(capability), int(driver)) for capability, driver in cards), default=None)
